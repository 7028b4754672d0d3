//! A dense layer, relu(x w + bias), over Rust's own vectors. With `acl` on PATH: cargo run

mod ffi;

use ffi::*;
use std::ffi::CStr;
use std::ptr::{null, null_mut};

const M: usize = 32;
const N: usize = 48;
const K: usize = 64;

fn check(status: Status) -> Result<(), String> {
    match status {
        0 => Ok(()),
        _ => Err(unsafe { CStr::from_ptr(AclGetLastError()) }.to_string_lossy().into_owned()),
    }
}

/// A handle that is destroyed when it is dropped.
struct Owned(Handle, unsafe extern "C" fn(Handle) -> Status);

impl Owned {
    fn new(
        destroy: unsafe extern "C" fn(Handle) -> Status,
        create: impl FnOnce(*mut Handle) -> Status,
    ) -> Result<Self, String> {
        let mut handle = null_mut();
        check(create(&mut handle))?;
        Ok(Self(handle, destroy))
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        unsafe { (self.1)(self.0) };
    }
}

/// `shape` lists the fastest dimension first.
fn dense(shape: &'static [i32]) -> TensorDescriptor {
    let ndims = shape.len() as i32;
    TensorDescriptor { ndims, shape: shape.as_ptr(), data_type: FLOAT32, strides: null(), boffset: 0 }
}

fn layer(x: &mut [f32], w: &mut [f32], bias: &mut [f32]) -> Result<Vec<f32>, String> {
    assert_eq!((x.len(), w.len(), bias.len()), (M * K, K * N, N));
    let mut y = vec![0.0f32; M * N];
    let operands = [
        (SLOT_A, dense(&[K as i32, M as i32]), x.as_mut_ptr()),
        (SLOT_B, dense(&[N as i32, K as i32]), w.as_mut_ptr()),
        (SLOT_BIAS, dense(&[N as i32]), bias.as_mut_ptr()),
        (SLOT_DST, dense(&[N as i32, M as i32]), y.as_mut_ptr()),
    ];
    let relu = ActivationDescriptor { kind: RELU, a: 0.0, b: 0.0, inplace: false };
    let product = GemmDescriptor {
        struct_size: std::mem::size_of::<GemmDescriptor>(),
        a: &operands[0].1,
        b: &operands[1].1,
        c: null(),
        bias: &operands[2].1,
        dst: &operands[3].1,
        alpha: 1.0,
        beta: 0.0,
        activation: &relu,
        config: null(),
        flags: 0,
    };
    // The vectors outlive the pack, which is what holds the imported memory.
    unsafe {
        let ctx = Owned::new(AclDestroyContext, |out| AclCreateContext(out, GPU_OCL, null()))?;
        let queue = Owned::new(AclDestroyQueue, |out| AclCreateQueue(out, ctx.0, null()))?;
        let pack = Owned::new(AclDestroyTensorPack, |out| AclCreateTensorPack(out, ctx.0))?;
        let gemm = Owned::new(AclDestroyOperator, |out| AclGemm(out, ctx.0, &product))?;
        for (slot, desc, memory) in &operands {
            let tensor = Owned::new(AclDestroyTensor, |out| AclCreateTensor(out, ctx.0, desc, false))?;
            check(AclTensorImport(tensor.0, memory.cast(), HOST_PTR))?;
            check(AclPackTensor(pack.0, tensor.0, *slot))?;
        }
        check(AclRunOperator(gemm.0, queue.0, pack.0))?;
        check(AclQueueFinish(queue.0))?;
    }
    Ok(y)
}

fn main() -> Result<(), String> {
    let small_integers = |count: usize| (0..count).map(|i| (i % 7) as f32 - 3.0).collect::<Vec<_>>();
    let (mut x, mut w, mut bias) = (small_integers(M * K), small_integers(K * N), small_integers(N));
    let y = layer(&mut x, &mut w, &mut bias)?;
    for (i, &got) in y.iter().enumerate() {
        let sum: f32 = (0..K).map(|k| x[i / N * K + k] * w[k * N + i % N]).sum();
        assert_eq!(got, (sum + bias[i % N]).max(0.0), "element {i}");
    }
    println!("result: correct");
    Ok(())
}
