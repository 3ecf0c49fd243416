from threading import Barrier, current_thread

from serve.threads import SPARE, Threads
from tests.serve.helpers import eventually


def test_a_burst_gets_a_thread_a_call_and_leaves_few_behind():
    def meet():
        together.wait(20)
        return current_thread()

    together = Barrier(3 * SPARE)
    with Threads() as pool:
        burst = [pool.submit(meet) for _ in range(3 * SPARE)]
        threads = [future.result() for future in burst]
        eventually(lambda: sum(thread.is_alive() for thread in threads) < 2 * SPARE)
        assert pool.submit(current_thread).result() in threads
        assert isinstance(pool.submit(divmod, 1, 0).exception(), ZeroDivisionError)
    assert not any(thread.is_alive() for thread in threads)
