"""Constants on the device: uploaded and packed once, and shared by all the plans of a session."""

import itertools
from functools import partial
from typing import Any
from weakref import WeakValueDictionary, ref

import numpy as np

from acl.core import FULL_ALIGNMENT, Array, DataType, TensorDescriptor
from acl.runtime import Arranged, Body, Engine, Held, Storage, exchange, transfer, upload_weights

_serials = itertools.count()


def identity(array: Array, dtype: DataType) -> object:
    """Equal for all the views that see the same memory in the same way, for as long as that memory lasts."""
    return array.ctypes.data, array.shape, array.strides, array.dtype, dtype


def _forget(owners: dict[int, Any], key: int, _: object) -> None:
    owners.pop(key, None)


class Weights:
    """Each lives as long as some plan holds it. One that is only read packed goes once it is packed."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._uploaded: WeakValueDictionary[object, Storage] = WeakValueDictionary()
        self._owners: dict[int, tuple[ref[Array], int]] = {}  # by id

    @property
    def shared_bytes(self) -> int:
        storages = (each() for each in self._uploaded.valuerefs())  # a copy, which other threads leave alone
        return sum(each.block.size for each in storages if each is not None and each.exposed)

    def held(self, array: Array | Arranged, dtype: DataType) -> Held:
        if isinstance(array, Arranged):
            return Held(self._key(array.matrices[0], dtype), partial(self._fetch_quantized, array))
        key = self._key(array, dtype)
        return Held(key, partial(self._fetch, key, array, dtype))

    def _fetch(self, key: object, array: Array, dtype: DataType) -> Body:
        if (storage := self._uploaded.get(key)) is None:
            storage = self._uploaded[key] = self._upload(array, dtype).storage
            storage.read_only = storage.is_constant = True
        return Body(TensorDescriptor(array.shape, dtype), storage)

    def _fetch_quantized(self, given: Arranged) -> Body:
        if (storage := self._uploaded.get(given)) is None:
            body = upload_weights(self._engine, given.descriptor, given.codes, given.matrices)
            storage = self._uploaded[given] = body.storage
        return Body(given.descriptor, storage)

    def _key(self, array: Array, dtype: DataType) -> object:
        """Never equal for other contents, even if another array comes to lie at the same address."""
        owner = array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        if (known := self._owners.get(id(owner))) is None or known[0]() is not owner:
            forget = partial(_forget, self._owners, id(owner))
            known = self._owners[id(owner)] = ref(owner, forget), next(_serials)
        return "weight", known[1], identity(array, dtype)

    def _upload(self, array: Array, dtype: DataType) -> Body:
        engine, descriptor = self._engine, TensorDescriptor(array.shape, dtype)
        if (
            engine.shared_alignment
            and array.ctypes.data % max(engine.shared_alignment, FULL_ALIGNMENT) == 0
            and array.flags.c_contiguous
            and array.dtype == dtype.numpy
        ):
            body = Body(descriptor)
            exchange.attach_host(engine, body, array.ctypes.data, array, writable=False)
        else:
            transfer.write(engine, body := engine.body(descriptor), array)
        return body
