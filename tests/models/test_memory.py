import subprocess
import sys

import pytest

from pfcmodels.numerics import memory
from pfcmodels.numerics.checks import TooLargeError, require_memory

CAPPED = """
import resource, sys, numpy as np, pandas as pd, psutil, pfcmodels as pm
rng = np.random.default_rng(0)
x, y, labels = rng.random((60, 100_000)), rng.random(60), pd.Categorical(np.arange(60) % 30)
tall, classes = rng.random((30_000, 40)), pd.Categorical(np.arange(30_000) % 40)
tall.T @ tall  # BLAS takes its buffers on first use.
used = getattr(psutil.Process().memory_info(), sys.argv[2])
resource.setrlimit(getattr(resource, sys.argv[1]), (used + 150_000_000, resource.RLIM_INFINITY))
for call in (
    lambda: pm.PFCModel(y, x, structure="isotropic").fit().params,
    lambda: pm.PLSModel(y, x).fit(),
    lambda: pm.PFCModel(labels, x, structure="isotropic").fit(),
    lambda: pm.PFCModel(y, x, structure="isotropic").fit().select(),
    lambda: pm.PFCModel(classes, tall, structure="isotropic").fit().screen(),
):
    try:
        call()
        print("finished")
    except MemoryError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")
@pytest.mark.parametrize(
    ("limit", "usage", "name"),
    [("RLIMIT_AS", "vms", "ulimit -v"), ("RLIMIT_DATA", "data", "ulimit -d")],
)
def test_under_a_cap_work_finishes_or_is_refused(limit, usage, name):
    command = [sys.executable, "-c", CAPPED, limit, usage]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[0] == "finished"
    assert [name in line for line in lines[1:]] == [True] * 4


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/", {"memory.max": "500"}, [500]),
        ("0::/job/step", {"job/memory.max": "700", "job/step/memory.max": "max"}, [700]),
        ("0::/job", {"job/memory.max": "max", "other/memory.max": "1"}, []),
        ("5:cpu:/a\n4:memory:/docker/id", {"memory/memory.limit_in_bytes": "900"}, [900]),
        ("4:blkio,memory:/a:b", {"memory/a:b/memory.limit_in_bytes": "300"}, [300]),
        (None, {}, []),
    ],
)
def test_the_limits_of_a_group_and_its_parents_are_read(tmp_path, groups, files, expected):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(memory.group_limits(tmp_path)) == expected


@pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")
def test_a_group_limit_is_named_in_the_refusal(monkeypatch):
    require_memory(2e7, "This", "Do less.")
    monkeypatch.setattr(memory, "group_limits", lambda root: [10**13, 3 * 10**8])
    with pytest.raises(TooLargeError, match=r"This needs about 0\.2 GB.*container.*Do less"):
        require_memory(2e7, "This", "Do less.")
