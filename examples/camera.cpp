// Runs an image model on a camera's frames, with no copy on a CPU or an integrated GPU.
//
//     c++ -std=c++17 camera.cpp $(acl config --cflags --libs) -o camera
//     ./camera resnet50.onnx
//
// The model takes one float picture, (batch, 3, height, width), with ImageNet's scaling. A memfd stands in for
// each dma-buf that V4L2's VIDIOC_EXPBUF gives. One frame is filled while the device works on the other.
#include <sys/mman.h>
#include <unistd.h>

#include <aclcompute/Acl.hpp>
#include <algorithm>
#include <cstdio>
#include <numeric>

namespace {

constexpr int WIDTH = 224, HEIGHT = 224, ROW_BYTES = 768, FRAMES = 4; // a camera pads its rows

struct Frame {
    int fd;
    const float *scores;
    acl::TensorPack pack;
    acl::Event done;
};

size_t count(const acl::Descriptor &layout)
{
    return std::accumulate(layout.shape.begin(), layout.shape.end(), size_t{1}, std::multiplies<>());
}

void capture(int fd, int number)
{
    const std::vector<uint8_t> pixels(HEIGHT * ROW_BYTES, uint8_t(60 * number));
    if (pwrite(fd, pixels.data(), pixels.size(), 0) != ssize_t(pixels.size()))
        throw std::runtime_error("cannot fill the frame");
}

// Whole pages, which every integrated GPU can share. Mapping a tensor instead would wait for the later frame too.
const float *share_scores(const acl::Context &context, const acl::Descriptor &layout, acl::TensorPack &pack)
{
    const size_t size = (sizeof(float) * count(layout) + 4095) / 4096 * 4096;
    const int fd = memfd_create("scores", 0);
    void *memory = ftruncate(fd, size) ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        throw std::runtime_error("cannot make memory for the scores");
    pack.add(acl::Tensor::from_dma_buf(context, layout, fd), 1);
    close(fd);
    return static_cast<const float *>(memory);
}

void run(const char *path)
{
    acl::Log log([](AclLogLevel, const char *message) { std::fprintf(stderr, "camera: %s\n", message); });
    acl::Context context;
    acl::Queue queue(context);

    const std::string input = acl::Model(context, path).slot_info(0).name;
    const AclPicture picture = {sizeof picture, input.c_str(), "bgr", "rgb", "nchw",
                                {123.675f, 116.28f, 103.53f}, {1 / 58.395f, 1 / 57.12f, 1 / 57.375f}};
    acl::ModelOptions options;
    options.pictures = {picture};
    const acl::Descriptor layout({3, WIDTH, HEIGHT, 1}, AclUInt8, {1, 3, ROW_BYTES, HEIGHT * ROW_BYTES});
    const acl::Operator network = acl::Model(context, path, options).compile({{input, layout}});

    Frame frames[2];
    for (Frame &frame : frames) {
        frame.fd = memfd_create("frame", 0);
        capture(frame.fd, 0);
        frame.pack = acl::TensorPack(context);
        frame.pack.add(acl::Tensor::from_dma_buf(context, layout, frame.fd), 0);
        frame.scores = share_scores(context, network.output(1), frame.pack);
    }
    for (int number = 0; number <= FRAMES; number++) {
        if (Frame &frame = frames[number % 2]; number < FRAMES) {
            capture(frame.fd, number);
            network.run(queue, frame.pack);
            frame.done = queue.event();
        }
        if (const Frame &frame = frames[(number + 1) % 2]; number > 0) {
            frame.done.wait();
            const float *best = std::max_element(frame.scores, frame.scores + count(network.output(1)));
            std::printf("frame %d: class %td, score %.2f\n", number - 1, best - frame.scores, *best);
        }
    }
}

} // namespace

int main(int argc, char **argv)
{
    if (argc != 2) {
        std::fprintf(stderr, "usage: %s MODEL.onnx\n", argv[0]);
        return 2;
    }
    try {
        run(argv[1]);
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
