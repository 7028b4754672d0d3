// As load_codes, for 4 rows, from an image of the same bytes. A pixel is 4 words, and `panel` counts pixels.
INLINE void {{_}}read_codes({{_}}codes *codes, read_only image1d_buffer_t image, const uint panel, const uint row,
                            const uint step, const uint quarter)
{
    const uint low = panel + step * (8 * {{bits}}) + row % 8 / 4;
    const uint high = low + 32 + 2 * (row / 8 * ({{bits}} - 4) + quarter * ({{bits}} - 4) / 4);
    codes->low = read_imageui(image, (int)(low + 2 * (row / 8 * 4 + quarter)));
    codes->high = {{bits}} > 4 ? read_imageui(image, (int)high) : codes->low;
}
