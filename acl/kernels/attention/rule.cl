// Which queries get weights of 0; see _rule.py. `sees` is 0 if the masks hid every key.
#define PLAIN 0
#define ZERO_IF_EMPTY 1
#define ZERO_IF_NAN 2
#define ZERO_IF_MASKED 3
#define RULE {{rule}}

#if RULE == PLAIN
#define FACTOR(total, sees) (1.0f / (total))
#elif RULE == ZERO_IF_EMPTY
#define FACTOR(total, sees) ((total) == 0.0f ? 0.0f : 1.0f / (total))
#elif RULE == ZERO_IF_NAN
#define FACTOR(total, sees) ((total) > 0.0f ? 1.0f / (total) : 0.0f)
#else
#define FACTOR(total, sees) ((sees) == 0.0f || (total) == 0.0f ? 0.0f : 1.0f / (total))
#endif

// Where a factor of 0 may have to undo a NaN weight, that reaches the total but not the sums.
#if RULE == ZERO_IF_NAN || RULE == ZERO_IF_MASKED
#define FOR_SUMS(weight) ((weight) > 0.0f ? (weight) : 0.0f)
#else
#define FOR_SUMS(weight) (weight)
#endif
