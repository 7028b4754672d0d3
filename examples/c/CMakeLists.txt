# cmake -B build -DAclCompute_DIR="$(acl config --cmake-dir)" && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(acl_examples C)

find_package(AclCompute 0.1 REQUIRED)
add_executable(gemm gemm.c)
target_link_libraries(gemm PRIVATE AclCompute::aclcompute)
add_executable(model model.c)
target_link_libraries(model PRIVATE AclCompute::aclcompute)
add_executable(sketch sketch.c)
target_link_libraries(sketch PRIVATE AclCompute::aclcompute m)

find_package(OpenCL)
if(OpenCL_FOUND)
  add_executable(shared_opencl shared_opencl.c)
  target_link_libraries(shared_opencl PRIVATE AclCompute::aclcompute OpenCL::OpenCL)
endif()

# The runner is compiled into the program, which then needs neither libaclcompute nor Python.
# It lies in the installed package, or in a checkout.
find_path(ACL_RUNNER_DIR acl_runner.c PATH_SUFFIXES export/runner
  HINTS "${AclCompute_DIR}/../../../../.." "${CMAKE_CURRENT_SOURCE_DIR}/../../acl")
if(OpenCL_FOUND AND ACL_RUNNER_DIR)
  add_executable(run_exported run_exported.c "${ACL_RUNNER_DIR}/acl_runner.c")
  target_include_directories(run_exported PRIVATE "${ACL_RUNNER_DIR}")
  target_link_libraries(run_exported PRIVATE OpenCL::OpenCL)
endif()
