"""Slurm and both MPI launchers, in a lab."""

import os

from host import Word
from cluster import CACHE, Lab, eventually

# Like Convoke's ranks, theirs would be misled by 127.0.1.1 and docker0.
MPICH: list[Word] = [CACHE / "mpich/bin/mpiexec", "-localhost", "192.0.2.1"]
OPEN_MPI: list[Word] = [CACHE / "openmpi/bin/mpirun", "--prtemca", "prte_if_include", "lan"]

SLURM = """
ClusterName=lab
SlurmctldHost=login(192.0.2.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
MailProg=/bin/true
StateSaveLocation=/run
SlurmdSpoolDir=/run
NodeName=node[1-3] NodeAddr=192.0.2.[2-4] CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""


def start_slurm(lab: Lab) -> None:
    socket = lab.folder / "munge.socket"
    lab.write("slurm.conf", SLURM.format(folder=lab.folder))
    lab.write("cgroup.conf", "CgroupPlugin=cgroup/v1\n")
    os.environ["SLURM_CONF"] = str(lab.folder / "slurm.conf")
    files = [f"--{name}-file={lab.folder}/munge.{name}" for name in ("pid", "seed")]
    lab.login.admin.start("munged", "--foreground", "--force", f"--socket={socket}", "--key-file=key", *files)
    eventually(socket.exists)
    lab.login.admin.start("sh", "-c", "slurmctld -D 2>slurmctld.log")
    for node in lab.nodes:
        node.admin.start("sh", "-c", f"slurmd -D 2>{node.name}.log")
    eventually(lambda: lab.login.outcome("sinfo", "--noheader", "--format=%D %t")[1] == "3 idle\n")
