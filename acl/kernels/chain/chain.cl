// Several small kernels, the stages, in one launch on NVIDIA. Each waits for all of those before it.
//
//      tickets:  [ stage 0 | stage 1 | stage 2 ]      a work-group for each
//                          ends[0]   ends[1]   ends[2]
//
// A work-group draws a ticket, which says what it is to do. It waits only for lower tickets, and running
// work-groups hold those. So the launch cannot hang, however few of them the device runs at a time.
//
// `counters` has the tickets drawn and the tickets done. Both start at 0, and wrap to 0 at the last.
// A stage may have smaller work-groups than the chain, because barriers do not wait for warps that have left.

{{stages}}

#define STAGES {{count}}
#define DONE 32  // in a cache line of its own
#define INLINE {{inline}}

INLINE uint draw(global uint *counter, const uint all)
{
    uint before;
    asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(counter), "r"(all - 1));
    return before;
}

INLINE void publish(global uint *counter, const uint all)
{
    asm volatile("red.release.gpu.global.inc.u32 [%0], %1;" :: "l"(counter), "r"(all - 1) : "memory");
}

// Only the last load acquires, because that empties the cache which the unit's other work-groups are using.
INLINE void await(global const uint *counter, const uint soon, const uint wanted)
{
    uint done;
    do {
        asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(done) : "l"(counter) : "memory");
        if (done < soon) asm volatile("nanosleep.u32 400;");
    } while (done < wanted);
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(done) : "l"(counter) : "memory");
}

// Tells the compiler that all of a warp has the same value.
INLINE uint uniform(uint value)
{
    asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(value));
    return value;
}

typedef struct {
    {{fields}}
    uint ends[STAGES];
    int status_slot;
} __attribute__((aligned(8))) chain_numbers;

kernel __attribute__((reqd_work_group_size({{work_group_size}}, 1, 1)))
void chain(
    global uint *counters,
    {{buffers}}
    const chain_numbers given)
{
    local union {
        {{members}}
    } storage[1] __attribute__((aligned(128)));
    local uint drawn;
    const uint all = given.ends[STAGES - 1], last_start = given.ends[STAGES - 2];

    if (get_local_id(0) == 0) {
        const uint ticket = drawn = draw(counters, all);
        uint earlier_start = 0, start = 0;
        #pragma unroll
        for (int i = 0; i < STAGES - 1; i++)
            if (ticket >= given.ends[i]) earlier_start = start, start = given.ends[i];
        if (start) await(counters + DONE, earlier_start, start);
        if (ticket >= last_start) draw(counters + DONE, all);  // nothing waits for its results
    }
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);

    const uint ticket = uniform(drawn);
    {{calls}}
    if (ticket >= last_start) return;
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) publish(counters + DONE, all);
}
