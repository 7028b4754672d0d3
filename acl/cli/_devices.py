"""`acl devices`: list the OpenCL devices, and try a kernel on each."""

from typing import Any

import pyopencl as cl

import acl
from acl.cl._drivers import HOW_TO_GET_A_DRIVER
from acl.cl._engine import Engine, Settings
from acl.cli import _options
from acl.cli._output import complain, fail, print_json, print_line, print_table, size_text


def devices(as_json: _options.Json = False) -> None:
    """List the OpenCL devices, and whether each works.

    A device works if a test kernel gives the right answer on it. Exits with 1 if none does.
    """
    found = acl.devices()
    problems = [_problem(device) for device in found]
    any_works = None in problems
    default = _default() if any_works else None
    reports = [
        _report(device, problem, device.cl_dev == default)
        for device, problem in zip(found, problems, strict=True)
    ]
    if as_json:
        print_json(reports)
    elif reports:
        headings = "Index", "Name", "Target", "Units", "Memory", "Platform", "Status"
        print_table(headings, map(_row, reports), numeric=("Units", "Memory"))
        for report in reports:
            if not report["works"]:
                print_line(f"Device {report['index']} does not work: {report['problem']}")
    if not any_works:
        fail(
            f"acl: {'no OpenCL device works' if found else 'no driver lists a device'}. {HOW_TO_GET_A_DRIVER}"
        )


def _problem(device: acl.Device) -> str | None:
    try:
        Engine(cl.Context([device.cl_dev]), Settings()).close()
    except (acl.AclError, cl.Error) as error:
        return " ".join(str(error).splitlines())
    return None


def _default() -> cl.Device | None:
    try:
        with _options.open_context() as context:
            return context.cl_dev
    except acl.AclError as error:
        complain(f"acl: warning: there is no default device; check ACL_DEVICE: {error}")
        return None


def _report(device: acl.Device, problem: str | None, is_default: bool) -> dict[str, Any]:
    status = {"works": problem is None, "problem": problem, "default": is_default}
    facts = {"ip_target": device.info.ip_target, "extensions": sorted(device.info.extensions)}
    return {"index": device.index} | status | vars(device.info) | facts


def _row(report: dict[str, Any]) -> list[object]:
    status = "works, default" if report["default"] else "works" if report["works"] else "does not work"
    facts = [report[key] for key in ("index", "name", "ip_target", "compute_units")]
    return [*facts, size_text(report["global_memory"]), report["platform"], status]
