// The C interface as C++17 classes. It is header-only, and the C headers say what each call does.
//
//  - A class owns one handle and destroys it. It can be moved, and not copied. get() lends the handle to C,
//    release() gives it up, and the constructor from a handle takes one over.
//  - A call that fails throws acl::Error.
//  - As in C, shapes list the fastest dimension first, and objects may outlive their context.
#ifndef ACLCOMPUTE_ACL_HPP
#define ACLCOMPUTE_ACL_HPP

#include <cstdlib>
#include <exception>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "aclcompute/AclLanguageModel.h"
#include "aclcompute/AclModel.h"
#include "aclcompute/AclQuantized.h"

namespace acl {
inline namespace aclcompute { // so that they can be linked beside the classes of upstream's Acl.hpp

class Error : public std::runtime_error {
public:
    explicit Error(AclStatus status) : std::runtime_error(AclGetLastError()), status_(status) {}
    AclStatus status() const noexcept { return status_; }

private:
    AclStatus status_;
};

inline void check(AclStatus status)
{
    if (status != AclSuccess)
        throw Error(status);
}

namespace detail {

// Calls a C function whose first parameter is its result.
template <typename Result, typename... Parameters, typename... Arguments>
Result made(AclStatus (*function)(Result *, Parameters...), Arguments... arguments)
{
    Result result{};
    check(function(&result, arguments...));
    return result;
}

// Calls one whose last parameter is.
template <typename Result, typename Function, typename... Arguments>
Result asked(Result result, Function function, Arguments... arguments)
{
    check(function(arguments..., &result));
    return result;
}

template <typename Handle, AclStatus (*destroy)(Handle)>
class Owner {
public:
    Owner() = default;
    explicit Owner(Handle handle) noexcept : handle_(handle) {}
    Handle get() const noexcept { return handle_.get(); }
    Handle release() noexcept { return handle_.release(); }
    explicit operator bool() const noexcept { return handle_ != nullptr; }

private:
    struct Destroy {
        void operator()(Handle handle) const noexcept { destroy(handle); }
    };
    std::unique_ptr<std::remove_pointer_t<Handle>, Destroy> handle_;
};

} // namespace detail

// An AclTensorDescriptor that owns its arrays. Without strides, it is dense.
struct Descriptor {
    std::vector<int32_t> shape;
    AclDataType data_type;
    std::vector<int64_t> strides;
    int64_t boffset;

    Descriptor(std::vector<int32_t> extents, AclDataType type, std::vector<int64_t> steps = {}, int64_t offset = 0)
        : shape(std::move(extents)), data_type(type), strides(std::move(steps)), boffset(offset)
    {
    }

    // Takes over the arrays of one that a C function has filled.
    static Descriptor adopt(AclTensorDescriptor given)
    {
        std::unique_ptr<void, void (*)(void *)> owned[] = {{given.shape, std::free}, {given.strides, std::free}};
        return {std::vector<int32_t>(given.shape, given.shape + given.ndims), given.data_type,
                std::vector<int64_t>(given.strides, given.strides + (given.strides ? given.ndims : 0)),
                given.boffset};
    }

    // Valid until this object changes.
    AclTensorDescriptor get() const
    {
        if (!strides.empty() && strides.size() != shape.size())
            throw std::invalid_argument("acl::Descriptor needs a stride for each extent, or none");
        return {static_cast<int32_t>(shape.size()), const_cast<int32_t *>(shape.data()), data_type,
                strides.empty() ? nullptr : const_cast<int64_t *>(strides.data()), boffset};
    }
};

inline int32_t declare_dim(const std::string &name, int32_t min, int32_t max)
{
    return detail::made(AclDeclareDim, name.c_str(), min, max);
}

inline std::vector<AclDeviceInfo> devices()
{
    std::vector<AclDeviceInfo> found(detail::made(AclGetDeviceCount), ACL_DEVICE_INFO_INIT);
    for (size_t index = 0; index < found.size(); index++)
        check(AclGetDeviceInfo(index, &found[index]));
    return found;
}

// Sends the log to a function while it lives. Have one at a time. The function may not throw or call acl.
class Log {
public:
    using Function = std::function<void(AclLogLevel, const char *)>;

    explicit Log(Function function, AclLogLevel level = AclLogWarning) : function_(std::move(function))
    {
        check(AclSetLogCallback(forward, &function_, level));
    }
    Log(const Log &) = delete;
    Log &operator=(const Log &) = delete;
    ~Log() { AclSetLogCallback(nullptr, nullptr, AclLogWarning); }

private:
    static void forward(void *function, AclLogLevel level, const char *message) noexcept
    {
        (*static_cast<Function *>(function))(level, message);
    }
    Function function_;
};

class Context : public detail::Owner<AclContext, AclDestroyContext> {
public:
    explicit Context(AclContext handle) noexcept : Owner(handle) {}
    explicit Context(AclTarget target = AclGpuOcl, const AclContextOptions &options = {},
                     const AclContextOptionsExt &more = ACL_CONTEXT_OPTIONS_EXT_INIT)
        : Owner(detail::made(AclCreateContextExt, target, &options, &more))
    {
    }
    AclDeviceInfo device() const
    {
        return detail::asked<AclDeviceInfo>(ACL_DEVICE_INFO_INIT, AclGetContextDeviceInfo, get());
    }
};

class Event : public detail::Owner<AclEvent, AclDestroyEvent> {
public:
    using Owner::Owner;
    void wait() const { check(AclWaitForEvent(get())); }
    bool done() const { return detail::asked(false, AclIsEventDone, get()); }
};

class Queue : public detail::Owner<AclQueue, AclDestroyQueue> {
public:
    using Owner::Owner;
    explicit Queue(const Context &context, AclTuningMode tuning = AclTuningModeNone)
    {
        const AclQueueOptions options = {tuning, 0};
        *this = Queue(detail::made(AclCreateQueue, context.get(), &options));
    }
    void flush() const { check(AclQueueFlush(get())); }
    void finish() const { check(AclQueueFinish(get())); }
    Event event() const { return Event(detail::made(AclCreateEvent, get())); }
};

// A tensor's memory, as elements of T, until this is destroyed. That must be before the tensor is.
template <typename T>
class Mapping {
public:
    explicit Mapping(AclTensor tensor)
        : size_(detail::asked(uint64_t{}, AclGetTensorMemorySize, tensor) / sizeof(T)),
          data_(static_cast<T *>(detail::asked<void *>(nullptr, AclMapTensor, tensor))), tensor_(tensor)
    {
    }
    T *data() const noexcept { return data_; }
    size_t size() const noexcept { return data_ ? size_ : 0; }
    T *begin() const noexcept { return data_; }
    T *end() const noexcept { return data_ + size(); }
    T &operator[](size_t index) const noexcept { return data_[index]; }

private:
    static AclStatus unmap(AclTensor tensor) { return AclUnmapTensor(tensor, nullptr); }
    size_t size_;
    T *data_;
    detail::Owner<AclTensor, unmap> tensor_;
};

class Tensor : public detail::Owner<AclTensor, AclDestroyTensor> {
public:
    using Owner::Owner;
    Tensor(const Context &context, const Descriptor &descriptor, bool allocate = true)
        : Tensor(described(AclCreateTensor, context, descriptor, allocate))
    {
    }

    static Tensor from_memory(const Context &context, const Descriptor &descriptor, void *memory)
    {
        Tensor tensor(context, descriptor, false);
        tensor.import(memory);
        return tensor;
    }
    static Tensor from_dma_buf(const Context &context, const Descriptor &descriptor, int fd)
    {
        return described(AclCreateTensorFromDmaBuf, context, descriptor, fd);
    }
    static Tensor from_cl_mem(const Context &context, const Descriptor &descriptor, _cl_mem *buffer)
    {
        return described(AclCreateTensorFromClMem, context, descriptor, buffer);
    }

    // Quantised weights.
    static Tensor from_gguf(const Context &context, const Descriptor &descriptor, const std::string &format,
                            const void *data, size_t size)
    {
        return described(AclCreateTensorFromGguf, context, descriptor, format.c_str(), data, size);
    }
    static Tensor from_codes(const Tensor &codes, const Tensor &scale, const Tensor *zero_point = nullptr,
                             const std::string &attributes = "")
    {
        const AclTensor zero = zero_point ? zero_point->get() : nullptr;
        return Tensor(detail::made(AclCreateTensorFromCodes, codes.get(), scale.get(), zero, attributes.c_str()));
    }
    Tensor quantized(const std::string &format, const std::string &attributes = "") const
    {
        return Tensor(detail::made(AclQuantizeTensor, get(), format.c_str(), attributes.c_str()));
    }
    Tensor transposed_weights() const { return Tensor(detail::made(AclTransposeWeights, get())); }

    void import(void *memory) const { check(AclTensorImport(get(), memory, AclHostPtr)); }
    template <typename T>
    Mapping<T> map() const &
    {
        return Mapping<T>(get());
    }
    template <typename T>
    Mapping<T> map() && = delete;
    uint64_t size() const { return detail::asked(uint64_t{}, AclGetTensorSize, get()); }
    uint64_t memory_size() const { return detail::asked(uint64_t{}, AclGetTensorMemorySize, get()); }
    Descriptor descriptor() const
    {
        return Descriptor::adopt(detail::asked(AclTensorDescriptor{}, AclGetTensorDescriptor, get()));
    }

private:
    template <typename Function, typename... Arguments>
    static Tensor described(Function function, const Context &context, const Descriptor &descriptor,
                            Arguments... arguments)
    {
        const AclTensorDescriptor desc = descriptor.get();
        return Tensor(detail::made(function, context.get(), &desc, arguments...));
    }
};

class TensorPack : public detail::Owner<AclTensorPack, AclDestroyTensorPack> {
public:
    using Owner::Owner;
    explicit TensorPack(const Context &context) : Owner(detail::made(AclCreateTensorPack, context.get())) {}
    TensorPack &add(const Tensor &tensor, int32_t slot)
    {
        check(AclPackTensor(get(), tensor.get(), slot));
        return *this;
    }
};

class Operator : public detail::Owner<AclOperator, AclDestroyOperator> {
public:
    using Owner::Owner;
    void run(const Queue &queue, const TensorPack &pack) const
    {
        check(AclRunOperator(get(), queue.get(), pack.get()));
    }
    AclOperatorInfo info() const
    {
        return detail::asked<AclOperatorInfo>(ACL_OPERATOR_INFO_INIT, AclGetOperatorInfo, get());
    }
    AclKernelInfo kernel(size_t index) const
    {
        return detail::asked<AclKernelInfo>(ACL_KERNEL_INFO_INIT, AclGetKernelInfo, get(), index);
    }
    Descriptor output(int32_t slot = AclDst) const
    {
        return Descriptor::adopt(detail::asked(AclTensorDescriptor{}, AclGetOutputDescriptor, get(), slot));
    }
    Descriptor output_for(const TensorPack &pack, int32_t slot = AclDst) const
    {
        const auto desc = detail::asked(AclTensorDescriptor{}, AclGetOutputDescriptorFor, get(), pack.get(), slot);
        return Descriptor::adopt(desc);
    }
};

class Activation : public Operator {
public:
    Activation(const Context &context, const Descriptor &source, const Descriptor &destination,
               AclActivationDescriptor function)
    {
        const AclTensorDescriptor src = source.get(), dst = destination.get();
        Operator::operator=(Operator(detail::made(AclActivation, context.get(), &src, &dst, function)));
    }
};

// `rest` has all but a and b, whose places in it are not read.
class Gemm : public Operator {
public:
    Gemm(const Context &context, const Descriptor &a, const Descriptor &b,
         AclGemmDescriptor rest = ACL_GEMM_DESCRIPTOR_INIT)
    {
        const AclTensorDescriptor left = a.get(), right = b.get();
        rest.a = &left;
        rest.b = &right;
        Operator::operator=(Operator(detail::made(AclGemm, context.get(), &rest)));
    }
    Gemm(const Context &context, const Descriptor &a, const Tensor &weights,
         AclGemmDescriptor rest = ACL_GEMM_DESCRIPTOR_INIT)
    {
        const AclTensorDescriptor left = a.get();
        rest.a = &left;
        Operator::operator=(Operator(detail::made(AclGemmWithWeights, context.get(), &rest, weights.get())));
    }
    void prepare(const Queue &queue, const Tensor &b) const { check(AclPrepareGemm(get(), queue.get(), b.get())); }
    AclGemmInfo choice() const { return detail::asked<AclGemmInfo>(ACL_GEMM_INFO_INIT, AclGetGemmInfo, get()); }
};

// Each call that adds a value gives its id.
class Sketch : public detail::Owner<AclSketch, AclDestroySketch> {
public:
    using Owner::Owner;
    explicit Sketch(const Context &context) : Owner(detail::made(AclCreateSketch, context.get())) {}
    int32_t input(const Descriptor &descriptor, uint64_t flags = 0)
    {
        const AclTensorDescriptor desc = descriptor.get();
        return detail::made(AclSketchInput, get(), &desc, flags);
    }
    int32_t weights(const Tensor &like) { return detail::made(AclSketchWeights, get(), like.get()); }
    int32_t real(double number) { return detail::made(AclSketchReal, get(), number); }
    int32_t integer(int64_t number) { return detail::made(AclSketchInteger, get(), number); }
    int32_t op(const std::string &name, const std::vector<int32_t> &inputs, const std::string &attributes = "")
    {
        return detail::made(AclSketchOp, get(), name.c_str(), inputs.data(), inputs.size(), attributes.c_str());
    }
    int32_t output(int32_t value) { return detail::made(AclSketchOutput, get(), value, nullptr); }
    int32_t output(int32_t value, const Descriptor &descriptor)
    {
        const AclTensorDescriptor desc = descriptor.get();
        return detail::made(AclSketchOutput, get(), value, &desc);
    }
    void write(int32_t target, const std::vector<int32_t> &starts, int32_t value)
    {
        if (starts.size() != descriptor(target).shape.size())
            throw std::invalid_argument("acl::Sketch::write needs a start for each of the target's dimensions");
        check(AclSketchWrite(get(), target, starts.data(), value));
    }
    void scatter(int32_t target, int32_t axis, int32_t positions, int32_t value)
    {
        check(AclSketchScatter(get(), target, axis, positions, value));
    }
    Descriptor descriptor(int32_t id) const
    {
        return Descriptor::adopt(detail::asked(AclTensorDescriptor{}, AclGetSketchDescriptor, get(), id));
    }
    Operator compile() const { return Operator(detail::made(AclCompileSketch, get())); }
};

struct ModelOptions {
    uint64_t flags = 0; // bits of AclModelFlags
    std::vector<std::string> keep_float32;
    std::vector<AclPicture> pictures;
};

class Model : public detail::Owner<AclModel, AclDestroyModel> {
public:
    using Owner::Owner;
    Model(const Context &context, const std::string &path, const ModelOptions &options = {})
        : Model(loaded(AclLoadModelExt, options, context.get(), path.c_str()))
    {
    }
    static Model from_memory(const Context &context, const void *data, size_t size,
                             const ModelOptions &options = {})
    {
        return loaded(AclLoadModelFromMemory, options, context.get(), data, size);
    }

    AclModelInfo info() const { return detail::asked<AclModelInfo>(ACL_MODEL_INFO_INIT, AclGetModelInfo, get()); }
    AclModelSlotInfo slot_info(int32_t slot) const
    {
        return detail::asked<AclModelSlotInfo>(ACL_MODEL_SLOT_INFO_INIT, AclGetModelSlotInfo, get(), slot);
    }
    int32_t slot(const std::string &name) const
    {
        return detail::asked(int32_t{}, AclGetModelSlot, get(), name.c_str());
    }
    Operator compile(const std::vector<std::pair<std::string, Descriptor>> &inputs = {}) const
    {
        std::vector<const char *> names;
        std::vector<AclTensorDescriptor> descs;
        for (const auto &[name, descriptor] : inputs) {
            names.push_back(name.c_str());
            descs.push_back(descriptor.get());
        }
        return Operator(detail::made(AclCompileModel, get(), names.data(), descs.data(), inputs.size()));
    }

private:
    template <typename Function, typename... Arguments>
    static Model loaded(Function function, const ModelOptions &given, Arguments... arguments)
    {
        std::vector<const char *> kept;
        std::vector<const AclPicture *> pictures;
        for (const std::string &name : given.keep_float32)
            kept.push_back(name.c_str());
        for (const AclPicture &picture : given.pictures)
            pictures.push_back(&picture);
        const AclModelOptions options = {sizeof options, given.flags,     kept.data(),
                                         kept.size(),    pictures.data(), pictures.size()};
        return Model(detail::made(function, arguments..., &options));
    }
};

// Destroy it before its context.
class LanguageModel : public detail::Owner<AclLanguageModel, AclDestroyLanguageModel> {
public:
    struct Message {
        std::string role, content;
    };
    // Given each piece of text as it comes. Return false to stop. What it throws reaches the caller.
    using Listener = std::function<bool(std::string_view)>;

    using Owner::Owner;
    LanguageModel(const Context &context, const std::string &source,
                  const AclLanguageModelOptions &options = ACL_LANGUAGE_MODEL_OPTIONS_INIT)
        : Owner(detail::made(AclLoadLanguageModel, context.get(), source.c_str(), &options))
    {
    }

    // Each gives the whole text.
    std::string generate(const std::string &prompt, const AclGenerateOptions &options = ACL_GENERATE_OPTIONS_INIT,
                         const Listener &listener = {}) const
    {
        return collected(AclGenerate, listener, get(), prompt.c_str(), &options);
    }
    std::string chat(const std::vector<Message> &messages,
                     const AclGenerateOptions &options = ACL_GENERATE_OPTIONS_INIT,
                     const Listener &listener = {}) const
    {
        std::vector<const char *> roles, contents;
        for (const Message &message : messages) {
            roles.push_back(message.role.c_str());
            contents.push_back(message.content.c_str());
        }
        return collected(AclChat, listener, get(), roles.data(), contents.data(), messages.size(), &options);
    }

private:
    struct Collector {
        const Listener &listener;
        std::string text;
        std::exception_ptr thrown;
    };

    static bool collect(void *user_data, const char *text, size_t size) noexcept
    {
        Collector &collector = *static_cast<Collector *>(user_data);
        try {
            collector.text.append(text, size);
            return !collector.listener || collector.listener({text, size});
        } catch (...) { // it cannot pass through the library
            collector.thrown = std::current_exception();
            return false;
        }
    }

    template <typename Function, typename... Arguments>
    static std::string collected(Function function, const Listener &listener, Arguments... arguments)
    {
        Collector collector{listener, {}, {}};
        const AclStatus status = function(arguments..., collect, &collector);
        if (collector.thrown)
            std::rethrow_exception(collector.thrown);
        check(status);
        return std::move(collector.text);
    }
};

} // namespace aclcompute
} // namespace acl

#endif
