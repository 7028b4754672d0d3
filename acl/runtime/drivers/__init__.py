"""What is peculiar to each OpenCL driver, one to a file, behind `Quirks`."""

from acl.runtime.drivers._registry import child_environment, quirks_of, starting
