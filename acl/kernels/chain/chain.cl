// Several small kernels, the stages, in one launch on NVIDIA. Neighbours that need nothing of each other make
// a level. A stage waits for all the levels before its own, at the place where it first needs their results.
//
//      tickets:  [ stage 0 | stage 1 | stage 2 ]      a work-group for each
//                          ends[0]   ends[1]   ends[2]
//
// A work-group draws a ticket, which says what it is to do. It waits only for lower tickets, and running
// work-groups hold those. So the launch cannot hang, however few of them the device runs at a time.
//
// `counters` has the tickets drawn and the tickets done. Both start at 0, and wrap to 0 at the last.
// A stage may have smaller work-groups than the chain, because barriers do not wait for warps that have left.

#define INLINE {{inline}}

// `wanted` tickets must be done, and from `soon` on that is near. The last level wraps the count at `all`.
typedef struct { global uint *done; uint soon, wanted, all; } chain_turn;

INLINE uint chain_draw(global uint *counter, const uint all)
{
    uint before;
    asm volatile("atom.relaxed.gpu.global.inc.u32 %0, [%1], %2;" : "=r"(before) : "l"(counter), "r"(all - 1));
    return before;
}

INLINE void chain_publish(global uint *counter, const uint all)
{
    asm volatile("red.release.gpu.global.inc.u32 [%0], %1;" :: "l"(counter), "r"(all - 1) : "memory");
}

// Only the last load acquires, because that empties the cache which the unit's other work-groups are using.
INLINE void chain_await(const chain_turn turn)
{
    if (get_local_id(0) == 0 && turn.wanted) {
        uint done;
        do {
            asm volatile("ld.relaxed.gpu.global.u32 %0, [%1];" : "=r"(done) : "l"(turn.done) : "memory");
            if (done < turn.soon) asm volatile("nanosleep.u32 400;");
        } while (done < turn.wanted);
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(done) : "l"(turn.done) : "memory");
    }
    if (get_local_id(0) == 0 && turn.all) chain_draw(turn.done, turn.all);  // nothing waits for its results
    barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
}

// Tells the compiler that all of a warp has the same value.
INLINE uint chain_uniform(uint value)
{
    asm volatile("shfl.sync.idx.b32 %0, %0, 0, 31, -1;" : "+r"(value));
    return value;
}

#undef INLINE
{{stages}}

#define STAGES {{count}}
#define DONE 32  // in a cache line of its own
#define TURN(soon, wanted, is_last) (chain_turn){counters + DONE, soon, wanted, is_last ? all : 0}

typedef struct {
    {{fields}}
    uint ends[STAGES];
    int status_slot;
} __attribute__((aligned(8))) chain_numbers;

// A crowded chain is built with a limit on registers, which a stated size would override.
#if !{{is_crowded}}
__attribute__((reqd_work_group_size({{work_group_size}}, 1, 1)))
#endif
kernel void chain(
    global uint *counters,
    {{buffers}}
    const chain_numbers given)
{
    local union {
        {{members}}
    } storage[1] __attribute__((aligned(128)));
    local uint drawn;
    const uint all = given.ends[STAGES - 1];

    if (get_local_id(0) == 0) drawn = chain_draw(counters, all);
    barrier(CLK_LOCAL_MEM_FENCE);

    const uint ticket = chain_uniform(drawn);
    {{calls}}
    if (ticket >= {{last_level}}) return;
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) chain_publish(counters + DONE, all);
}
