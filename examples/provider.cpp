// Runs a model with onnxruntime's C++ interface on acl's kernels, and prints the range of each output.
//
//     c++ provider.cpp -I ONNXRUNTIME/include -L ONNXRUNTIME/lib -lonnxruntime -o provider
//     ./provider "$(acl config --lib-dir)/libaclprovider.so" resnet50.onnx 1
//
// The model's inputs and outputs must be float32. Inputs are ones, and their open extents the last argument.
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <iostream>

static Ort::Session load(Ort::Env &env, const char *library, const char *model)
{
    env.RegisterExecutionProviderLibrary("acl", library);
    Ort::SessionOptions options;
    const std::unordered_map<std::string, std::string> choices{{"precision", "f32"}};
    for (const auto &device : env.GetEpDevices())
        if (device.EpName() == std::string("OpenCLExecutionProvider"))
            options.AppendExecutionProvider_V2(env, {device}, choices);
    return Ort::Session(env, model, options);
}

static std::vector<const char *> pointers(const std::vector<std::string> &names)
{
    std::vector<const char *> found;
    for (const auto &name : names)
        found.push_back(name.c_str());
    return found;
}

int main(int count, char **arguments)
try {
    if (count != 4)
        throw std::invalid_argument("usage: provider LIBRARY MODEL EXTENT");
    Ort::Env env;
    Ort::Session session = load(env, arguments[1], arguments[2]);

    const auto input_names = session.GetInputNames(), output_names = session.GetOutputNames();
    std::vector<Ort::Value> inputs;
    for (size_t i = 0; i < input_names.size(); i++) {
        auto shape = session.GetInputTypeInfo(i).GetTensorTypeAndShapeInfo().GetShape();
        std::replace(shape.begin(), shape.end(), int64_t{-1}, int64_t{std::stoi(arguments[3])});
        auto &input = inputs.emplace_back(
            Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size()));
        const size_t size = input.GetTensorTypeAndShapeInfo().GetElementCount();
        std::fill_n(input.GetTensorMutableData<float>(), size, 1);
    }

    const auto outputs = session.Run(Ort::RunOptions(), pointers(input_names).data(), inputs.data(),
                                     inputs.size(), pointers(output_names).data(), output_names.size());
    for (size_t i = 0; i < outputs.size(); i++) {
        const float *data = outputs[i].GetTensorData<float>();
        const size_t size = outputs[i].GetTensorTypeAndShapeInfo().GetElementCount();
        std::cout << output_names[i] << ": " << size << " elements";
        if (const auto [least, most] = std::minmax_element(data, data + size); size)
            std::cout << ", from " << *least << " to " << *most;
        std::cout << '\n';
    }
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
