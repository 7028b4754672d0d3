// A recurrent layer, for all its steps. A work-group takes one sample in one direction.
//
//     ahead     (steps, batch, directions, columns)   the inputs times their weights, plus the biases
//     weights   (directions, size, columns)           for the state. The columns are a run of `size` for each gate
//     first     (2, directions, batch, size)          the state and the LSTM's cell, before the first step
//     lengths   (batch)                               how many steps each sample has, from 0 to `steps`
//     extras    (directions, 3, size)                 an LSTM's peepholes, or first the bias inside a GRU's reset
//     result    (steps + 2, directions, batch, size)  each step's state, 0 past the length; the last state and cell
//
// The gates are in ONNX's order: input, output, forget and cell; or update, reset and hidden.
// A step sums the gates, waits, updates the state, and waits. WIDTH divides `size`, and WIDTH * BLOCK divides
// each run of columns that is summed. The state is in global memory, so it may have any size.

#define RNN 0
#define LSTM 1
#define GRU 2        // the reset gate scales the state, before its product
#define GRU_AFTER 3  // it scales the product
#define CELL {{cell}}
#define ITEMS {{items}}
#if ITEMS > 1
#define WAIT(fences) barrier(fences)
#else
#define WAIT(fences)
#endif
#define WIDTH {{width}}
#define BLOCK {{block}}
typedef {{vector}} values;

#define AT(list, place) (*(global values *)((list) + (place)))
#define EACH_UNIT for (long unit = get_local_id(0) * WIDTH; unit < size; unit += ITEMS * WIDTH)
#define BOUNDED(y) ((y) < -bound ? (values)(-bound) : (y) > bound ? (values)bound : (y))
#define F(y) (x = (y), x = BOUNDED(x), {{f}})
#define G(y) (x = (y), x = BOUNDED(x), {{g}})
#define H(y) (x = (y), {{h}})

{{helpers}}

kernel __attribute__((reqd_work_group_size(ITEMS, 1, 1)))
void recur(
    {{parameters}})
{
    const long direction = get_group_id(0) / batch, sample = get_group_id(0) % batch;
    global float *state = {{memory}} + get_group_id(0) * (3 * size + columns);
    global float *cell = state + size, *scaled = cell + size, *gates = scaled + size;
    values x;
    {{load_length}}
    EACH_UNIT for (int part = 0; part < 2; part++) {
        {{load_first}}
        AT(state, part * size + unit) = value;
    }

    for (long step = 0; step < length; step++) {
        const long time = backwards >> direction & 1 ? length - 1 - step : step;
        for (int turn = 0; turn < (CELL == GRU ? 2 : 1); turn++) {
            WAIT(CLK_GLOBAL_MEM_FENCE);
            global const float *source = turn ? scaled : state;
            const long end = CELL == GRU && !turn ? 2 * size : columns;
            for (long column = 2 * size * turn + get_local_id(0) * WIDTH * BLOCK; column < end;
                 column += ITEMS * WIDTH * BLOCK) {
                values sums[BLOCK];
                #pragma unroll
                for (int i = 0; i < BLOCK; i++) sums[i] = 0.0f;
                #pragma unroll {{unrolled}}
                for (long from = 0; from < size; from++) {
                    const values factor = source[from];
                    #pragma unroll
                    for (int i = 0; i < BLOCK; i++) {
                        const long at = column + i * WIDTH;
                        {{load_weight}}
                        sums[i] = fma(factor, weight, sums[i]);
                    }
                }
                #pragma unroll
                for (int i = 0; i < BLOCK; i++) {
                    const long at = column + i * WIDTH;
                    {{load_given}}
                    AT(gates, at) = CELL == GRU_AFTER && at >= 2 * size ? sums[i] : sums[i] + ahead;
                }
            }
            WAIT(CLK_GLOBAL_MEM_FENCE);
#if CELL == GRU
            if (!turn) EACH_UNIT AT(scaled, unit) = F(AT(gates, size + unit)) * AT(state, unit);
#endif
        }

        EACH_UNIT {
            values extras[3];
            #pragma unroll
            for (int part = 0; part < 3; part++) {
                {{load_extra}}
                extras[part] = extra;
            }
#if CELL == RNN
            const values value = F(AT(gates, unit));
#elif CELL == LSTM
            const values old = AT(cell, unit), input = F(AT(gates, unit) + extras[0] * old);
            const values forget = {{couples}} ? 1.0f - input : F(AT(gates, 2 * size + unit) + extras[2] * old);
            const values added = G(AT(gates, 3 * size + unit)), held = forget * old + input * added;
            const values output = F(AT(gates, size + unit) + extras[1] * held), value = output * H(held);
            AT(cell, unit) = held;
#else
            values hidden = AT(gates, 2 * size + unit);
#if CELL == GRU_AFTER
            const long at = 2 * size + unit;
            {{load_given}}
            hidden = ahead + F(AT(gates, size + unit)) * (hidden + extras[0]);
#endif
            const values update = F(AT(gates, unit));
            const values value = (1.0f - update) * G(hidden) + update * AT(state, unit);
#endif
            AT(state, unit) = value;
            {{store}}
        }
    }

    EACH_UNIT for (long time = length; time < steps + 2; time++) {
        const values value = time < steps || !length ? (values)0 : AT(state, (time - steps) * size + unit);
        {{store}}
    }
}
