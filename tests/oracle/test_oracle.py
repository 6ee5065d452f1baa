"""Convoke against MPICH. `.ci/run oracle` builds both sides, and runs this."""

import struct
import unittest
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import generate
import sides
from compare import differences
from generate.collectives import collective
from scenario import Scenario
from values import NAMED


def run_both(folder: Path, scenarios: list[Scenario]) -> None:
    sides.write(folder, scenarios)
    for side in ["mpi", "convoke"]:
        sides.launch(side, folder, scenarios[0].size)


class Agreement(unittest.TestCase):
    def test_every_kind_of_scenario_occurs(self) -> None:
        every = [scenario for size in generate.SIZES for scenario in generate.scenarios(size)]
        self.assertEqual(generate.KINDS - {kind for scenario in every for kind in scenario.kinds}, set())
        print(f"{len(every)} scenarios, of {len(generate.KINDS)} kinds", end=" ", flush=True)

    def test_convoke_agrees_with_mpich(self) -> None:
        for size in generate.SIZES:
            with self.subTest(ranks=size), TemporaryDirectory() as name:
                scenarios = generate.scenarios(size)
                run_both(Path(name), scenarios)
                found = list(differences(Path(name), scenarios))
                self.assertFalse(len(found), "differences, of which the first are:\n" + "\n".join(found[:20]))


class PlantedFaults(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(TemporaryDirectory()))

    def test_a_wrong_call_is_found(self) -> None:
        """Convoke is given other scripts than MPICH was."""
        faults = [
            ("LogicalXor", "operator=LogicalXor", "operator=BitXor", "element"),
            ("MinLoc", "operator=MinLoc", "operator=MaxLoc", "element"),
            ("grid of 1 dimensions", " step=-1\n", " step=1\n", "MPICH answers"),
            ("window of u16", "operator=BitOr in=", "operator=BitXor in=", "element"),
        ]
        scenarios = generate.scenarios(3)
        run_both(self.folder, scenarios)
        for title, right, wrong, complaint in faults:
            with self.subTest(wrong):
                sides.write(self.folder, scenarios)
                for script in self.folder.glob("script-*"):
                    script.write_text(script.read_text().replace(right, wrong))
                sides.launch("convoke", self.folder, 3)
                found = "\n".join(differences(self.folder, scenarios))
                self.assertRegex(found, rf"(?m)^{title} on 3 ranks, rank \d, `.*`: {complaint}")

    def spoil(self, name: str, operator: str, change: Callable[[float], float]) -> list[str]:
        """The differences once element 7 of rank 1's result has been changed."""
        scenario, element = Scenario("planted", 3), NAMED[name]
        collective(scenario, scenario.world, "allreduce", element, 10, operator)
        run_both(self.folder, [scenario])
        path = self.folder / "convoke-outputs-1"
        output = bytearray(path.read_bytes())
        [value] = struct.unpack_from(element.layout, output, 7 * element.width)
        struct.pack_into(element.layout, output, 7 * element.width, change(value))
        path.write_bytes(output)
        return list(differences(self.folder, [scenario]))

    def test_one_wrong_element_is_named(self) -> None:
        faults: list[tuple[str, str, Callable[[float], float]]] = [
            ("u64", "Sum", lambda value: int(value) ^ 1),
            ("f64", "Sum", lambda value: value + 1e-13),
            ("f32", "Product", lambda value: value * (1 + 1e-5)),
            ("f64", "Max", lambda value: value * (1 + 2.0**-52)),
            ("f64", "Sum", lambda _: float("nan")),
        ]
        for name, operator, change in faults:
            with self.subTest(type=name, operator=operator):
                [found] = self.spoil(name, operator, change)
                self.assertRegex(found, r"^planted on 3 ranks, rank 1, `allreduce .*`: element 7 is")

    def test_rounding_is_allowed(self) -> None:
        self.assertEqual(self.spoil("f64", "Sum", lambda value: value * (1 + 2.0**-52)), [])
