// Acl.hpp. test_cpp.py gives it lookup.onnx, and perhaps a language model's folder as its argument.
#include <aclcompute/Acl.hpp>
#include <aclcompute/Acl.hpp>
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <iterator>

#define CHECK(...) ((__VA_ARGS__) ? void() : (std::printf("line %d: %s\n", __LINE__, #__VA_ARGS__), std::exit(1)))

using Floats = std::vector<float>;
using Shape = std::vector<int32_t>;

static_assert(!std::is_copy_constructible_v<acl::Tensor> && std::is_nothrow_move_constructible_v<acl::Tensor>);

template <typename Call>
static bool fails(AclStatus status, const char *text, Call call)
{
    try {
        call();
    } catch (const acl::Error &error) {
        return error.status() == status && std::strstr(error.what(), text);
    }
    return false;
}

template <typename T>
static acl::Tensor filled(const acl::Context &context, const acl::Descriptor &layout, const std::vector<T> &values)
{
    acl::Tensor tensor(context, layout);
    std::copy(values.begin(), values.end(), tensor.map<T>().begin());
    return tensor;
}

static Floats contents(const acl::Tensor &tensor)
{
    const auto mapped = tensor.map<const float>();
    return {mapped.begin(), mapped.end()};
}

static void ownership(const acl::Context &context)
{
    AclTensor first, second;
    {
        acl::Tensor one(context, {{4}, AclFloat32}), other(context, {{2, 2}, AclFloat32, {4, 16}, 8});
        first = one.get(), second = other.get();
        one = std::move(other);
        CHECK(one && !other && AclDestroyTensor(first) == AclInvalidArgument);
        const acl::Descriptor layout = one.descriptor();
        CHECK(layout.shape == Shape{2, 2} && layout.strides[1] == 16 && layout.boffset == 8);
        CHECK(one.size() == 16 && one.memory_size() == 32);
        float memory[8];
        {
            const auto mapped = one.map<float>();
            CHECK(mapped.size() == 8 && fails(AclInvalidObjectState, "mapped", [&] { one.import(memory); }));
        }
        one.import(memory);
        CHECK(fails(AclInvalidArgument, "is null", [&] { other.size(); }));
    }
    CHECK(AclDestroyTensor(second) == AclInvalidArgument);
    CHECK(AclDestroyQueue(acl::Queue(context).release()) == AclSuccess);
    CHECK(fails(AclInvalidArgument, "Bad file", [&] { acl::Tensor::from_dma_buf(context, {{4}, AclUInt8}, -1); }));
    CHECK(fails(AclInvalidArgument, "null", [&] { acl::Tensor::from_cl_mem(context, {{4}, AclUInt8}, nullptr); }));
}

static void operators(const acl::Context &context, const acl::Queue &queue)
{
    const acl::Descriptor square({2, 2}, AclFloat32), rows({2, acl::declare_dim("rows", 2, 4)}, AclFloat32);
    Floats result(4);
    const acl::Tensor a = filled<float>(context, square, {1, -2, 3, 4});
    const acl::Tensor out = acl::Tensor::from_memory(context, square, result.data());
    AclGemmDescriptor rest = ACL_GEMM_DESCRIPTOR_INIT;
    rest.flags = AclGemmConstantRhs, rest.config = "native []";
    const acl::Gemm gemm(context, rows, square, rest);
    acl::TensorPack pack(context);
    gemm.prepare(queue, a);
    gemm.run(queue, pack.add(a, AclGemmSlotA).add(out, AclDst));
    queue.flush();
    const acl::Event event = queue.event();
    event.wait();
    CHECK(event.done() && result == Floats{-5, -10, 15, 10});
    CHECK(gemm.output().shape[1] < 0 && gemm.output_for(pack).shape == square.shape);
    CHECK(gemm.info().kernel_count && *gemm.kernel(0).name);
    CHECK(!std::strcmp(gemm.choice().config_source, "explicit"));

    acl::Activation(context, square, square, {AclRelu, 0, 0, false}).run(queue, pack);
    queue.finish();
    CHECK(result == Floats{1, 0, 3, 4});

    acl::Sketch sketch(context);
    const int32_t x = sketch.input(square), doubled = sketch.op("multiply", {x, sketch.real(2)});
    const int32_t y = sketch.output(sketch.op("add", {doubled, sketch.integer(1)}));
    CHECK(sketch.descriptor(y).shape == square.shape);
    sketch.compile().run(queue, pack.add(a, x).add(out, y));
    CHECK(contents(out) == Floats{3, -3, 7, 9});
}

static void writes_and_weights(const acl::Context &context, const acl::Queue &queue)
{
    const acl::Descriptor row({32, 1}, AclFloat32);
    const acl::Tensor ones = filled(context, row, Floats(32, 1)), sum(context, {{1, 1}, AclFloat32});
    const acl::Tensor codes = filled(context, {{32, 1}, AclInt8}, std::vector<int8_t>(32, 127));
    const acl::Tensor scale = filled<float>(context, {{1, 1}, AclFloat32}, {1});
    std::vector<uint8_t> block(34, 127);
    block[0] = 0, block[1] = 0x3c; // a scale of 1
    const acl::Tensor stored[] = {acl::Tensor::from_codes(codes, scale, nullptr, "bits=8, block=32"),
                                  acl::Tensor::from_gguf(context, row, "q8_0", block.data(), block.size()),
                                  filled(context, row, Floats(32, 127)).quantized("q8_0")};
    acl::TensorPack pack(context);
    for (const acl::Tensor &each : stored) {
        const acl::Tensor b = each.transposed_weights();
        acl::Gemm(context, row, b).run(queue, pack.add(ones, 0).add(b, 1).add(sum, AclDst));
        CHECK(contents(sum) == Floats{32 * 127});
    }

    acl::Sketch sketch(context);
    const acl::Tensor b = stored[1].transposed_weights(), cache = filled(context, {{3, 1}, AclFloat32}, Floats(3));
    const int32_t x = sketch.input(row), w = sketch.weights(b), target = sketch.input(cache.descriptor());
    const int32_t at = sketch.input({{1}, AclInt32}), product = sketch.op("matmul", {x, w});
    sketch.write(target, {2, 0}, product);
    sketch.scatter(target, 0, at, product);
    const int32_t y = sketch.output(product, sum.descriptor());
    pack.add(ones, x).add(b, w).add(cache, target).add(filled<int32_t>(context, {{1}, AclInt32}, {0}), at);
    sketch.compile().run(queue, pack.add(sum, y));
    CHECK(contents(cache) == Floats{32 * 127, 0, 32 * 127});
}

static void model(const acl::Context &context, const acl::Queue &queue)
{
    std::ifstream file("lookup.onnx", std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    const acl::Model lookup = acl::Model::from_memory(context, bytes.data(), bytes.size());
    CHECK(lookup.info().input_count == 2 && lookup.slot("rows") == 2 && lookup.slot_info(2).shape[0] == 3);
    const acl::Operator op = lookup.compile({{"ids", {{2}, ACL_INT64}}});
    const acl::Tensor rows(context, op.output(2));
    acl::TensorPack pack(context);
    pack.add(filled<int64_t>(context, {{2}, ACL_INT64}, {3, 0}), 0);
    pack.add(filled<float>(context, {{1}, AclFloat32}, {2}), 1);
    op.run(queue, pack.add(rows, 2).add(acl::Tensor(context, op.output(3)), 3));
    CHECK(contents(rows) == Floats{6, 6.2f, -6, 0, 0.2f, 0});
    CHECK(fails(AclInvalidArgument, "no such node", [&] {
        acl::Model(context, "lookup.onnx", {AclModelFloat16, {"absent"}, {}});
    }));
}

static void language_model(const acl::Context &context, const char *folder)
{
    const acl::LanguageModel model(context, folder);
    AclGenerateOptions options = ACL_GENERATE_OPTIONS_INIT;
    options.max_tokens = 8;
    std::string heard;
    const std::string text = model.generate("Hello", options, [&](std::string_view piece) {
        heard += piece;
        return true;
    });
    CHECK(!text.empty() && text == heard && !model.chat({{"user", "Hello"}}, options).empty());
    int thrown = 0;
    try {
        model.generate("Hello", options, [](std::string_view) -> bool { throw 7; });
    } catch (int number) {
        thrown = number;
    }
    CHECK(thrown == 7 && model.generate("Hello", options) == text);
}

int main(int argc, char **argv)
{
    std::string log;
    const acl::Log scope([&](AclLogLevel, const char *message) { log += message; }, AclLogInfo);
    const acl::Context context;
    const acl::Queue queue(context);
    CHECK(!acl::devices().empty() && log.find(context.device().name) != log.npos);
    if (argc > 1) {
        writes_and_weights(context, queue);
        language_model(context, argv[1]);
    } else {
        ownership(context);
        operators(context, queue);
        model(context, queue);
    }
    std::puts("ok");
}
