import pytest
import torch


@pytest.fixture(scope="module", autouse=True)
def single_torch_thread():
    """Use one thread, as the trainer does for a small log. More would contend with parallel test workers."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(thread_count)
