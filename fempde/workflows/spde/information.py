"""The variance constants of a kernel."""

import time
from dataclasses import dataclass
from typing import Any

from fempde.report.digits import shown
from fempde.results.base import Result
from fempde.spde.information import VarianceConstants, variance_constants
from fempde.spde.kernel import DEFAULT_KERNEL, Kernel
from fempde.spde.wiener_hopf import WienerHopfFilter, wiener_hopf_filter
from fempde.workflows.spde.common import CONVENTION


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelResult(Result):
    command, title, has_report = "spde information", "Variance constants", False

    kernel: Kernel
    constants: VarianceConstants
    filter: WienerHopfFilter

    @property
    def headline(self) -> str:
        return (
            "An estimate of D has the variance D V delta^2 / (M T). From the measurements alone, "
            f"V is at least {shown(self.constants.efficient, 5)}."
        )

    def _facts(self) -> dict[str, Any]:
        return {
            "kernel": self.kernel.name,
            "dimension": self.kernel.dimension,
            **{f"variance_{name}": value for name, value in vars(self.constants).items()},
            "variance_efficient_by_filter": 1 / self.filter.information,
            "kappa": self.kernel.law.kappa,
        }

    def _overview(self) -> dict[str, str]:
        proxy, by_filter = self.constants.proxy, shown(1 / self.filter.information, 5)
        return {
            "V, augmented": shown(self.constants.augmented, 5),
            "V, efficient": f"{shown(self.constants.efficient, 5)} (by the filter, {by_filter})",
            "V, proxy": shown(proxy, 5) if proxy else "none: the kernel is not a Laplacian",
            "D": CONVENTION,
        }


def kernel_information(kernel: str | Kernel = DEFAULT_KERNEL, dimension: int = 1) -> KernelResult:
    """The variance constants and the filter of `kernel`, a name or a formula, in `dimension`."""
    began = time.perf_counter()
    made = Kernel.of(kernel, dimension)
    constants, best_filter = variance_constants(made), wiener_hopf_filter(made)
    seconds = time.perf_counter() - began
    return KernelResult(kernel=made, constants=constants, filter=best_filter, seconds=seconds)
