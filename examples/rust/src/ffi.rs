//! The part of aclcompute/AclExt.h that this example uses.

use std::ffi::{c_char, c_void};

pub type Handle = *mut c_void;
pub type Status = i32;

pub const GPU_OCL: i32 = 1;
pub const FLOAT32: i32 = 9;
pub const HOST_PTR: i32 = 0;
pub const RELU: i32 = 4;
pub const SLOT_A: i32 = 0;
pub const SLOT_B: i32 = 1;
pub const SLOT_BIAS: i32 = 3;
pub const SLOT_DST: i32 = 30;

#[repr(C)]
pub struct TensorDescriptor {
    pub ndims: i32,
    pub shape: *const i32,
    pub data_type: i32,
    pub strides: *const i64,
    pub boffset: i64,
}

#[repr(C)]
pub struct ActivationDescriptor {
    pub kind: i32,
    pub a: f32,
    pub b: f32,
    pub inplace: bool,
}

#[repr(C)]
pub struct GemmDescriptor {
    pub struct_size: usize,
    pub a: *const TensorDescriptor,
    pub b: *const TensorDescriptor,
    pub c: *const TensorDescriptor,
    pub bias: *const TensorDescriptor,
    pub dst: *const TensorDescriptor,
    pub alpha: f32,
    pub beta: f32,
    pub activation: *const ActivationDescriptor,
    pub config: *const c_char,
    pub flags: u64,
}

#[link(name = "aclcompute")]
extern "C" {
    pub fn AclGetLastError() -> *const c_char;
    pub fn AclCreateContext(ctx: *mut Handle, target: i32, options: *const c_void) -> Status;
    pub fn AclCreateQueue(queue: *mut Handle, ctx: Handle, options: *const c_void) -> Status;
    pub fn AclCreateTensor(tensor: *mut Handle, ctx: Handle, desc: *const TensorDescriptor, allocate: bool)
        -> Status;
    pub fn AclCreateTensorPack(pack: *mut Handle, ctx: Handle) -> Status;
    pub fn AclGemm(op: *mut Handle, ctx: Handle, desc: *const GemmDescriptor) -> Status;
    pub fn AclTensorImport(tensor: Handle, memory: *mut c_void, kind: i32) -> Status;
    pub fn AclPackTensor(pack: Handle, tensor: Handle, slot: i32) -> Status;
    pub fn AclRunOperator(op: Handle, queue: Handle, pack: Handle) -> Status;
    pub fn AclQueueFinish(queue: Handle) -> Status;
    pub fn AclDestroyContext(ctx: Handle) -> Status;
    pub fn AclDestroyQueue(queue: Handle) -> Status;
    pub fn AclDestroyTensor(tensor: Handle) -> Status;
    pub fn AclDestroyTensorPack(pack: Handle) -> Status;
    pub fn AclDestroyOperator(op: Handle) -> Status;
}
