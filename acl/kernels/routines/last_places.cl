// For each key from 0 to `length`, the last place that has it, or -1. Other keys are passed over.
// One launch clears the table, and a second fills it. A maximum does not depend on the order of the tasks.

{{helpers}}

kernel __attribute__((reqd_work_group_size({{items}}, 1, 1)))
void last_places(
    {{parameters}})
{
    {{each_task}} {
#if {{clears}}
        *({{slot}}) = -1;
#else
        {{load}}
        if (key >= 0 && key < length) atomic_max({{slot}}, (int)task);
#endif
    }
}
