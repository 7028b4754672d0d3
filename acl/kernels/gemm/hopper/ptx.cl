// Hopper's instructions, each behind a name. Addresses of type uint are in local memory.
//
// The driver compiles OpenCL C for sm_90, which lacks wgmma and tensormap.replace. Those are written
// as PTX comments that begin "//sm_90a ", which the runtime turns into code before it loads the PTX.

INLINE void barrier_init(const uint barrier, const uint arrivals)
{
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(barrier), "r"(arrivals) : "memory");
}

INLINE void barrier_await(const uint barrier, const uint phase)
{
    uint done;
    do {
        asm volatile("{.reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p;}"
                     : "=r"(done) : "r"(barrier), "r"(phase) : "memory");
    } while (!done);
}

INLINE void barrier_arrive(const uint barrier)
{
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(barrier) : "memory");
}

// Arrives, and makes the phase wait for `bytes` of copies as well.
INLINE void barrier_expect(const uint barrier, const uint bytes)
{
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(barrier), "r"(bytes) : "memory");
}

INLINE void sync_warp(void)
{
    asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");
}

// Lets the copy engine see what this work item has written to local memory.
INLINE void publish_local_writes(void)
{
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// A map may have been rewritten at the same address since the copy engine last cached it.
INLINE void acquire_map(global const uint *map)
{
    asm volatile("fence.proxy.tensormap::generic.acquire.gpu [%0], 128;" :: "l"(map) : "memory");
}

// Starts loading the box at (x, y) of matrix z. What lies outside the matrix reads as zero.
INLINE void load_box(const uint target, global const uint *map, const int3 at, const uint barrier)
{
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3, %4}], [%5];"
                 :: "r"(target), "l"(map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(barrier) : "memory");
}

// Starts copying 8 elements, of which `count` exist; zeros stand for the others.
INLINE void copy_chunk(const uint target, global const ushort *source, const int count)
{
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(target), "l"(source), "r"(2 * count) : "memory");
}

// Arrives once the chunks that this work item has started have landed.
INLINE void barrier_arrive_after_chunks(const uint barrier)
{
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" :: "r"(barrier) : "memory");
}

INLINE void await_chunks(void)
{
    asm volatile("cp.async.wait_all;" ::: "memory");
}

// Starts storing a box. What lies outside the matrix is dropped.
INLINE void store_box(global const uint *map, const int3 at, const uint source)
{
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
                 " cp.async.bulk.commit_group;"
                 :: "l"(map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(source) : "memory");
}

// Waits until all but the last `pending` of this work item's stores have read their boxes.
#define await_stores(pending) asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(pending) : "memory")

// Writes four 8 x 8 fragments. Lane i gives the address of line i % 8 of fragment i / 8.
INLINE void store_fragments(const uint line, const uint *pairs)
{
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};"
                 :: "r"(line), "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3]) : "memory");
}

INLINE void begin_multiplies(void)
{
    asm volatile("//sm_90a wgmma.fence.sync.aligned;" ::: "memory");
}

// Closes a group of multiplies.
INLINE void close_multiplies(void)
{
    asm volatile("//sm_90a wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Waits for all but the last `pending` groups.
#define await_multiplies_but(pending) asm volatile("//sm_90a wgmma.wait_group.sync.aligned " #pending ";" ::: "memory")

// Closes a group of multiplies, and waits for the group before it.
INLINE void commit_multiplies(void)
{
    close_multiplies();
    await_multiplies_but(1);
}

// Sets the registers of each work item in a warpgroup. What one warpgroup gives up, the others can take.
#define give_registers(left) asm volatile("//sm_90a setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(left))
#define take_registers(all) asm volatile("//sm_90a setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(all))

// Describes to wgmma a matrix made of boxes that are 64 wide and swizzled by 128 bytes. The fields are the
// address, the bytes from box to box, and the bytes from one group of 8 lines to the next, all over 16.
INLINE ulong boxes_descriptor(const uint address, const ulong box_bytes)
{
    return (address & 0x3ffff) >> 4 | box_bytes >> 4 << 16 | 64ul << 32 | 1ul << 62;
}

// The same for boxes of 64 lines.
INLINE ulong matrix_descriptor(const uint address)
{
    return boxes_descriptor(address, 8192);
}
