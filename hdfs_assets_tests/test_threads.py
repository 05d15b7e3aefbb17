from hdfs_assets_tests.support import python

ABANDONS_A_CALL = """
import socket, time
from hdfs_native import Client
from hdfs_assets.threads import background

silent = socket.create_server(("127.0.0.1", 0))
url = f"hdfs://127.0.0.1:{silent.getsockname()[1]}"
background(Client(url, {"dfs.client.failover.max.attempts": "0"}).get_file_info, "/")

class HangsUpDuringShutdown:
    def __del__(self, close=silent.accept()[0].close, sleep=time.sleep):
        close()
        sleep(1)
        print("still alive", flush=True)

late = HangsUpDuringShutdown()
"""


def test_a_call_that_returns_while_python_shuts_down_does_not_abort_it():
    assert python(ABANDONS_A_CALL, timeout=60) == "still alive\n"
