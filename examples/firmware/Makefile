# Exports the DC motors' controller, builds it into firmware, and runs that in QEMU.
#   make -C examples/firmware [CPU=cortex-m0] [MODEL=FILE.onnx]
# Needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm.
PYTHON ?= python3
CPU ?= cortex-m4
BUILD ?= build
MODEL ?= $(BUILD)/motor/model.onnx
PROGRAM ?= main.c $(BUILD)/motor.c

FPU_cortex-m4 := -mfpu=fpv4-sp-d16 -mfloat-abi=hard
CFLAGS := -O2 -mcpu=$(CPU) -mthumb $(FPU_$(CPU)) -Wall -Wextra -DMOTOR_SELF_TEST -I. -I$(BUILD) $(EXTRA)

.PHONY: run
run: $(PROGRAM)
	@arm-none-eabi-gcc $(CFLAGS) -nostartfiles --specs=nano.specs -T board.ld board.c $^ -lm -o $(BUILD)/$(CPU).elf
	@qemu-system-arm -M mps2-an386 -nic none -nographic -icount shift=7 -chardev stdio,id=out \
	    -serial none -monitor none -semihosting-config enable=on,chardev=out -kernel $(BUILD)/$(CPU).elf

$(BUILD)/motor.c: $(MODEL)
	$(PYTHON) -m evolve export $< --c $(BUILD) --name motor

$(BUILD)/motor/model.onnx:
	PYTHONPATH=../.. $(PYTHON) -m evolve run gym:examples.dc_motor:DcMotor-v0 --out $(@D)
