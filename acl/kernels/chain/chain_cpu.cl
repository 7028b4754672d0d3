// As chain.cl, for PoCL on a CPU, where every work-group has one item. A work-group for each core draws
// tickets until none is left, so the driver's threads need not sleep and wake between stages.
//
// Each work-group's last draw is past the end, so that counter wraps after as many more.

{{stages}}

#define STAGES {{count}}
#define DONE 32  // in a cache line of its own
#define SPINS 4000
#define INLINE {{inline}}

INLINE uint draw(global uint *counter, const uint all)
{
    const uint before = __atomic_fetch_add(counter, 1, __ATOMIC_ACQ_REL);
    if (before == all - 1) *counter = 0;
    return before;
}

// After a while it sleeps, as the driver's threads would: the thread that it waits for may need this core.
// sched_yield would not do, since that gives a whole time slice to any other busy program.
INLINE void await(global const uint *counter, const uint wanted)
{
    for (uint spins = 0; __atomic_load_n(counter, __ATOMIC_ACQUIRE) < wanted; spins++) {
#if defined(__x86_64__)
        long nanosleep = 35, time[2] = {0, 1000};
        if (spins < SPINS) __asm__ volatile("pause");
        else __asm__ volatile("syscall" : "+a"(nanosleep) : "D"(time), "S"(0L) : "rcx", "r11", "memory");
#else
#error "no way to sleep is known for this processor"
#endif
    }
}

typedef struct {
    {{fields}}
    uint ends[STAGES];
    int status_slot;
} __attribute__((aligned(8))) chain_numbers;

typedef union {
    {{members}}
} __attribute__((aligned(128))) chain_storage;

// Apart from the kernel, so that PoCL compiles it only once.
__attribute__((noinline)) void run_stages(
    local chain_storage *storage, const uint groups, global uint *counters,
    {{buffers}}
    const chain_numbers given)
{
    const uint all = given.ends[STAGES - 1];
    for (uint ticket; (ticket = draw(counters, all + groups)) < all; draw(counters + DONE, all)) {
        uint start = 0;
        for (int i = 0; i < STAGES - 1; i++)
            if (ticket >= given.ends[i]) start = given.ends[i];
        await(counters + DONE, start);
        {{calls}}
    }
}

kernel __attribute__((reqd_work_group_size(1, 1, 1)))
void chain(
    global uint *counters,
    {{buffers}}
    const chain_numbers given)
{
    local chain_storage storage;
    run_stages(&storage, get_num_groups(0), counters, {{names}}, given);
}
