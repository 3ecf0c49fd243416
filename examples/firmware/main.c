/* Holds a simulated DC motor at its speed, with and without adaptation. Halfway, the load turns. */
#include "board.h"
#include "motor.h"

enum { STEPS = 200, SUBSTEPS = 5 };

typedef struct {
    float inertia, resistance, load, speed, current;
} plant;

/* As examples/dc_motor.py has it. */
static void drive(plant *motor, float volts)
{
    for (int substep = 0; substep < SUBSTEPS; substep++) {
        float drop = motor->resistance * motor->current + 0.1f * motor->speed;
        motor->current += 0.002f * (volts - drop) / 0.02f;
        motor->speed += 0.002f * (0.1f * motor->current - motor->load) / motor->inertia;
    }
}

static int control(int adapts)
{
    plant motor = {4e-4f, 2.5f, 0.2f, 0, 0};
    float observation[MOTOR_INPUTS] = {0, 40}, action[MOTOR_OUTPUTS], error = 0;
    uint32_t most = 0, sum = 0;
    motor_unit unit;
    motor_reset(&unit);
    for (int step = 0; step < STEPS; step++) {
        if (step == STEPS / 2) motor.load = -motor.load;
        start_counting();
        int failed = motor_predict(&unit, observation, action);
        uint32_t instructions = counted();

        drive(&motor, action[0]);
        float following[MOTOR_INPUTS] = {motor.speed, observation[1]};
        start_counting();
        if (adapts) failed |= motor_adapt_to_transitions(&unit, observation, action, following, 1, 0);
        instructions += counted();

        if (failed) return 1;
        observation[0] = following[0];
        error += motor.speed > observation[1] ? motor.speed - observation[1] : observation[1] - motor.speed;
        most = instructions > most ? instructions : most;
        sum += instructions;
    }
    print(adapts ? "adapting, mean error in mrad/s" : "not adapting, mean error in mrad/s",
          (uint32_t)(1000 * error / STEPS));
    print("  instructions in a mean step", sum / STEPS);
    print("  instructions in the costliest", most);
    print("  change noticed", motor_get_health(&unit) == MOTOR_HEALTH_CHANGED);
    return 0;
}

int main(void) { return motor_self_test() || control(0) || control(1); }
