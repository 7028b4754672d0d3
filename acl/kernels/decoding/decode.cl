// Reads quantised weights, {{rows}} neighbouring row(s) at a time. A lane of a vector is a row.
//
// A step holds 32 columns of a panel's 32 rows, as 32-bit words. A word has 8 columns of one row:
//
//     low plane    [octet of rows][quarter of the columns][8 rows]   nibble p is column 2 * (p % 4) + p / 4
//     high plane   [octet of rows][bits - 4 words][8 rows]           the bits above those, lined up with them
//
// So a CPU loads a vector of rows, the lanes of a warp load 16 bytes each, and one mask gives a pair of
// neighbouring columns in the halves of a word. With 8 bits, the planes hold whole bytes instead: the low one
// those of the even nibbles, and the high one those of the odd.
//
// No function returns a struct, which Oclgrind could not run.

typedef struct { {{words}} low, high; } {{_}}codes;
typedef struct { {{field_members}} } {{_}}fields;
typedef struct { {{floats}} scale, zero, minimum; } {{_}}map;

INLINE {{words}} {{_}}load_words({{space}} const uchar *plane, const uint row, const uint word, const uint words)
{
    {{space}} const uint *p = ({{space}} const uint *)plane + (row / 8 * words + word) * 8 + row % 8;
    return {{load_words}};
}

// The codes of 8 columns. `row` counts within the panel.
INLINE void {{_}}load_codes({{_}}codes *codes, {{space}} const uchar *panel, const uint row, const uint step,
                            const uint quarter)
{
    {{space}} const uchar *low = panel + (size_t)step * (128 * {{bits}});
    codes->low = {{_}}load_words(low, row, quarter, 4);
    codes->high = {{bits}} > 4 ? {{_}}load_words(low + 512, row, quarter * ({{bits}} - 4) / 4, {{bits}} - 4) : codes->low;
}

{{look_up}}

// Puts each code together. Plain 4-bit codes stay as they are; all others become bytes, as in 8 bits.
INLINE void {{_}}join({{_}}codes *codes, const uint quarter)
{
#if {{has_table}}
    codes->high = {{_}}look_up(codes->low >> 4 & 0x0f0f0f0fu);
    codes->low = {{_}}look_up(codes->low & 0x0f0f0f0fu);
#elif {{bits}} > 4 && {{bits}} < 8
    const {{words}} top = codes->high >> quarter * ({{bits}} - 4) % 4;
    const uint mask = ((1u << ({{bits}} - 4)) - 1) * 0x10101010u;
    codes->high = (codes->low >> 4 & 0x0f0f0f0fu) | (top & mask);
    codes->low = (codes->low & 0x0f0f0f0fu) | (top << 4 & mask);
#endif
}

// The word of joined codes that has columns 2 * pair and 2 * pair + 1, and the place of the first in it.
// The second is 16 bits higher.
INLINE {{words}} {{_}}word(const {{_}}codes codes, const uint pair)
{
    return {{width}} == 8 && pair % 2 ? codes.high : codes.low;
}

INLINE uint {{_}}shift(const uint pair)
{
    return {{width}} == 8 ? pair / 2 * 8 : pair * 4;
}

// Loading is apart from the arithmetic, so that a kernel can have many loads in flight.
INLINE void {{_}}load_fields({{_}}fields *fields, {{space}} const uchar *panel, const uint row, const uint column,
                             const uint columns)
{
    {{space}} const uchar *field = panel + (size_t)((columns + 31) / 32) * (128 * {{bits}});
    {{load_fields}}
}

INLINE void {{_}}read_fields({{_}}map *map, const {{_}}fields fields)
{
    {{widen_fields}}
    map->scale = {{scale}};
    map->zero = {{zero}};
    map->minimum = {{minimum}};
}

INLINE void {{_}}load_map({{_}}map *map, {{space}} const uchar *panel, const uint row, const uint column,
                          const uint columns)
{
    {{_}}fields fields;
    {{_}}load_fields(&fields, panel, row, column, columns);
    {{_}}read_fields(map, fields);
}

INLINE void {{_}}load_joined({{_}}codes *codes, {{space}} const uchar *panel, const uint row, const uint step,
                             const uint quarter)
{
    {{_}}load_codes(codes, panel, row, step, quarter);
    {{_}}join(codes, quarter);
}

// code - zero, for column i of the 8. Under the right exponent, the code's bits are a float already.
INLINE {{floats}} {{_}}centred(const {{_}}codes codes, const uint i, const {{_}}map map)
{
    const uint shift = {{_}}shift(i / 2), unit = (150 - shift) << 23, mask = ((1u << {{width}}) - 1) << shift;
    return as_{{floats}}(({{_}}word(codes, i / 2) >> i % 2 * 16 & mask) | unit) - (as_float(unit) + map.zero);
}

INLINE {{floats}} {{_}}weight(const {{_}}codes codes, const uint i, const {{_}}map map)
{
    const {{floats}} scaled = {{_}}centred(codes, i, map) * map.scale;
    return {{has_minimum}} ? scaled + map.minimum : scaled;
}

// The weights of one column, from all the panels.
INLINE {{floats}} {{_}}at({{space}} const uchar *bytes, const long panel_bytes, const uint row, const uint column,
                          const uint columns)
{
    {{space}} const uchar *panel = bytes + row / 32 * panel_bytes;
    {{_}}codes codes;
    {{_}}map map;
    {{_}}load_joined(&codes, panel, row % 32, column / 32, column % 32 / 8);
    {{_}}load_map(&map, panel, row % 32, column, columns);
    return {{_}}weight(codes, column % 8, map);
}
