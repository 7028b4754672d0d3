// Lays a matrix out in blocks, as Arm Compute Library does. A work item copies one block.
//
// Blocks are OUTER x K0: M0 rows of the left matrix, or N0 columns of the right one, by K0 of k. They
// are zero-filled at the edges. A row of the output holds `group` neighbouring blocks (v0 or h0), for
// each step of k in turn. With rows (a b c d) and (e f g h), and N0 = K0 = h0 = 2, the right matrix is:
//
//     plain         a b e f  c d g h          interleaved   a b  c d  e f  g h
//     transposed    a e b f  c g d h          both          a e  c g  b f  d h
//
// ALONG_K says whether a block's runs lie along k. Interleaving is all in the output's strides.

#define OUTER {{outer}}
#define K0 {{k0}}
#define ALONG_K {{along_k}}

{{helpers}}

kernel __attribute__((reqd_work_group_size({{work_group_size}}, 1, 1)))
void reshape(
    {{parameters}})
{
    const long item = get_global_id(0);
    if (item >= items) return;
    const int block = item % blocks, step = item / blocks % steps, batch = item / blocks / steps;
    {{batch_coordinates}}

    #pragma unroll
    for (int run = 0; run < (ALONG_K ? OUTER : K0); run++) {
        const int outer = block * OUTER + (ALONG_K ? run : 0), depth = step * K0 + (ALONG_K ? 0 : run);
        {{copy_run}}
    }
}
