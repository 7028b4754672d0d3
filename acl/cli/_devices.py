"""`acl devices`: list the OpenCL devices, and try a kernel on each."""

import platform
from importlib.metadata import version
from typing import Annotated, Any

import pyopencl as cl
import typer

import acl
from acl.cli import _options
from acl.cli._files import check_outputs
from acl.cli._output import complain, fail, print_json, print_line, print_table, size_text
from acl.runtime import HOW_TO_GET_A_DRIVER, Engine, Settings


def devices(
    as_json: _options.Json = False,
    check: Annotated[
        bool, typer.Option("--check", help="Also run a short self-test on each, for a bug report.")
    ] = False,
    save: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Describe the default device, for 'acl export --device-file'."),
    ] = None,
    device: _options.Device = None,
) -> None:
    """List the OpenCL devices, and whether each works.

    A device works if a test kernel gives the right answer on it. Exits with 1 if none does.
    """
    check_outputs({"--save": save}, [])
    found = acl.devices()
    problems = [_problem(each) for each in found]
    any_works = None in problems
    default = _default(device) if any_works else None
    reports = [
        _report(each, problem, each.cl_dev == default) for each, problem in zip(found, problems, strict=True)
    ]
    if reports and not as_json:
        headings = "Index", "Name", "Target", "Units", "Memory", "Platform", "Status"
        print_table(headings, map(_row, reports), numeric=("Units", "Memory"))
        for report in reports:
            if not report["works"]:
                print_line(f"Device {report['index']} does not work: {report['problem']}")
    for each, report in zip(found, reports, strict=True):
        if check and report["works"]:
            report |= _checked(each, quietly=as_json)
    if as_json:
        print_json(reports)
    if not any_works:
        fail(
            f"acl: {'no OpenCL device works' if found else 'no driver lists a device'}. {HOW_TO_GET_A_DRIVER}"
        )
    if save is not None:
        with _options.open_context(device) as context:
            acl.export.save_device(context, save)
            complain(f"acl: described {context.device.name} in {save}")
    if failures := sum(bool(each["problem"]) for report in reports for each in report.get("checks", ())):
        fail(f"acl: {failures} of the checks failed")


def versions() -> dict[str, str]:
    found = {"acl": acl.__version__, "Python": platform.python_version()}
    return found | {name: version(name) for name in ("pyopencl", "numpy")} | {"system": platform.platform()}


def _checked(device: acl.Device, quietly: bool) -> dict[str, Any]:
    from acl.cli._self_test import self_test  # which imports fusion

    say = (lambda _: None) if quietly else print_line
    info, checks = device.info, []
    say("")
    say(f"Device {device.index}: {info.name}; {info.version}; driver {info.driver}")
    say(", ".join(f"{name} {text}" for name, text in versions().items()))
    with _options.open_context(str(device.index)) as context:
        for each in self_test(context):
            error = "" if each.error is None else f"error {each.error:.1e}, "
            say(f"  {each.name:<36} {error}{f'FAILED: {each.problem}' if each.problem else 'passed'}")
            checks.append(vars(each))
    return {"versions": versions(), "checks": checks}


def _problem(device: acl.Device) -> str | None:
    try:
        Engine(cl.Context([device.cl_dev]), Settings()).close()
    except (acl.AclError, cl.Error) as error:
        return " ".join(str(error).splitlines())
    return None


def _default(choice: str | None) -> cl.Device | None:
    try:
        with _options.open_context(choice) as context:
            return context.cl_dev
    except acl.AclError as error:
        if choice is not None:
            raise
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
