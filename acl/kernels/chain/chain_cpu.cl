// As chain.cl, for PoCL on a CPU, where every work-group has one item. A work-group for each core draws
// tickets until none is left, so the driver's threads need not sleep and wake between stages.
//
// Each work-group's last draw is past the end, so that counter wraps after as many more.

#define SPINS 4000

typedef struct { global const uint *done; uint wanted; } chain_turn;

static uint chain_draw(global uint *counter, const uint all)
{
    const uint before = __atomic_fetch_add(counter, 1, __ATOMIC_ACQ_REL);
    if (before == all - 1) *counter = 0;
    return before;
}

// After a while it sleeps, as the driver's threads would: the thread that it waits for may need this core.
// sched_yield would not do, since that gives a whole time slice to any other busy program.
static __attribute__((noinline)) void chain_wait_until(global const uint *counter, const uint wanted)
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

#define chain_await(turn) chain_wait_until(turn.done, turn.wanted)

{{stages}}

#define STAGES {{count}}
#define DONE 32  // in a cache line of its own
#define TURN(soon, wanted, is_last) (chain_turn){counters + DONE, wanted}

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
    for (uint ticket; (ticket = chain_draw(counters, all + groups)) < all; chain_draw(counters + DONE, all)) {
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
