"""The Python half of libaclcompute.so, installed as `acl._bindings`. docs/c-api.md says how to extend it.

The build adds the folder `native`: the library, the headers, and the cffi declarations made from them.
"""
