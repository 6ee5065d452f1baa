"""Counts the primes below a million. Each rank tries a share of the numbers."""

from math import isqrt

from mpi4py import MPI

LIMIT = 1_000_000


def is_prime(odd: int) -> bool:
    return all(odd % divisor for divisor in range(3, isqrt(odd) + 1, 2))


world = MPI.COMM_WORLD
own = sum(map(is_prime, range(3 + 2 * world.rank, LIMIT, 2 * world.size)))
odd_primes = world.allreduce(own)
if world.rank == 0:
    print(f"{odd_primes + 1} primes are below {LIMIT}")
