//! Links to the library of the `acl` that is on PATH.

use std::process::Command;

fn main() {
    let output = Command::new("acl").args(["config", "--lib-dir"]).output().expect("acl is not on PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let folder = String::from_utf8(output.stdout).expect("the library's path is not UTF-8");
    println!("cargo:rustc-link-search=native={}", folder.trim_end());
    println!("cargo:rustc-link-arg=-Wl,-rpath,{}", folder.trim_end());
    println!("cargo:rerun-if-env-changed=PATH");
}
