// Reading a model's files: external data, links, and files that are damaged.

#include "tensor/random.hpp"
#include "tests/onnx/text.hpp"

namespace opdiff {
namespace {

TEST_CASE("external data come from within the model's folder alone", "[models]") {
  Folder f;
  std::filesystem::create_directory(f.folder / "model");
  const std::array<float, 3> data{7, 1, 2};
  for (const char* name : {"model/w.bin", "outside.bin"})
    f.write(name, {reinterpret_cast<const char*>(data.data()), sizeof data});
  std::filesystem::create_symlink("../outside.bin", f.folder / "model/link.bin");
  const auto save = [&](const std::string& location, const std::string& offset) {
    const std::string text = fmt::format(
        R"(m (float[2] x) => (float[2] y) <float[2] w = ["location": "{}", "offset": "{}"]>
           {{y = Add(x, w)}})",
        location, offset);
    f.write("model/m.onnx", parsed(text).SerializeAsString());
  };
  save("w.bin", "4");
  CHECK(values_of(OnnxModel(f.folder / "model/m.onnx"), Tensor(DType::f32, {2}, Numbers{10, 20})) ==
        Numbers{11, 22});
  CHECK(f.run("cd model; runner check m.onnx --backends cpu") == 0);
  // The report cannot be written, so the journal stays.
  const std::string check = "runner check model/m.onnx --backends cpu ";
  CHECK(f.run(check + "--json r.json --html /dev/full") == 2);
  CHECK(f.run(check + "--json 1.json --shard 1/2") == 0);
  f.write("model/w.bin", std::string(sizeof data, '\0'));
  CHECK(f.run(check + "--json r.json --resume") == 2);
  CHECK_THAT(f.output, ContainsSubstring("other external weights"));
  CHECK(f.run(check + "--json 2.json --shard 2/2 && runner merge 1.json 2.json") == 2);
  CHECK_THAT(f.output, ContainsSubstring("other external weights"));
  for (const std::string& location : {std::string("../outside.bin"), std::string("link.bin"),
                                      (f.folder / "outside.bin").string(), std::string("none")}) {
    save(location, "4");
    f.refuses("model/m.onnx", {"model/m.onnx", "initializer 'w'", "within the model's folder"});
  }
  save("w.bin", "8");
  f.refuses("model/m.onnx", {"needs 8 bytes from 8 on", "has only 12"});
  save("w.bin", "-4");
  f.refuses("model/m.onnx", {"the offset '-4'"});
}

TEST_CASE("a model is read from Hugging Face's cache, whose links lead to one folder", "[models]") {
  Folder f;
  REQUIRE(f.run(R"(mkdir -p blobs snapshots/main/onnx other/blobs
                   printf 12345678 | tee blobs/data other/blobs/data secret
                   ln -s ../secret blobs/onward
                   cd snapshots/main/onnx
                   ln -s ../../../blobs/model m.onnx
                   ln -s ../../../blobs/data w.bin
                   ln -s ../../../blobs/onward onward.bin
                   ln -s ../../../other/blobs/data other.bin
                   ln -s ../../../secret secret.bin
                   ln -s ../../../blobs/absent absent.bin)") == 0);
  const std::string model = "snapshots/main/onnx/m.onnx";
  const auto save = [&](const std::string& location) {
    const std::string text = fmt::format(
        R"(m (float[2] x) => (float[2] y)
           <float[2] v = ["location": "{0}"], float[2] w = ["location": "{0}"]> {{y = Max(x, v, w)}})",
        location);
    f.write("blobs/model", parsed(text).SerializeAsString());
  };
  save("w.bin");
  CHECK(f.run("runner check --backends cpu " + model) == 0);
  CHECK(OnnxModel(f.folder / model).external_files() ==
        std::vector{std::filesystem::canonical(f.folder / "blobs/data")});
  // A model that is no link gives no reason to trust the folder.
  f.write("snapshots/main/onnx/copy.onnx", f.read(model));
  f.refuses("snapshots/main/onnx/copy.onnx", {"within the model's folder"});
  for (const char* location :
       {"onward.bin", "other.bin", "secret.bin", "absent.bin", "../../../blobs/data"}) {
    save(location);
    f.refuses(model, {location, "within the model's folder"});
  }
}

TEST_CASE("a file's extension may be in any letter case", "[models]") {
  Folder f;
  f.write("M.ONNX", parsed("m (float[1] x) => (float[1] y) {y = Abs(x)}").SerializeAsString());
  onnx::TensorProto tensor;
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  tensor.add_dims(1);
  tensor.add_float_data(2);
  f.write("X.PB", tensor.SerializeAsString());
  CHECK(f.run("runner check M.ONNX --backends cpu --input x=X.PB") == 0);
  CHECK(f.run("runner judge M.ONNX --input x=X.PB --output y=X.PB") == 0);
}

TEST_CASE("a bad model or tensor file is refused with its cause", "[models]") {
  Folder f;
  const std::string whole = parsed(embedding).SerializeAsString();
  const std::map<std::string, std::string> causes{
      {"", "empty"},
      {whole.substr(0, whole.size() / 2), "cut short"},
      {"\x80\x04\x95 a pickle", "is not an ONNX"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "Git LFS"}};
  f.save(embedding);
  for (const auto& [bytes, cause] : causes) {
    f.write("bad.onnx", bytes);
    f.refuses("bad.onnx", {"bad.onnx", cause});
    f.write("bad.pb", bytes);
    f.refuses("m.onnx --input w=bad.pb", {"bad.pb", cause});
  }
  f.refuses("absent.onnx", {"absent.onnx", "No such file"});

  onnx::TensorProto tensor;
  tensor.set_data_type(onnx::TensorProto::FLOAT);
  tensor.set_raw_data("four");
  tensor.add_dims(std::int64_t{1} << 40);
  f.write("bad.pb", tensor.SerializeAsString());
  f.refuses("m.onnx --input w=bad.pb", {"bad.pb", "but it holds 4"});
  tensor.set_dims(0, -1);
  f.write("bad.pb", tensor.SerializeAsString());
  f.refuses("m.onnx --input w=bad.pb", {"bad.pb", "negative"});
}

TEST_CASE("a damaged model is imported or refused, and nothing else", "[models]") {
  Folder f;
  const std::string whole = parsed(embedding).SerializeAsString();
  Random random(1);
  int refused = 0;
  for (int i = 0; i < 500; ++i) {
    std::string bytes = whole;
    bytes[random.below(std::ssize(bytes))] = static_cast<char>(random.below(256));
    f.write("m.onnx", bytes);
    try {
      trial_of(OnnxModel(f.folder / "m.onnx"), two_by_five);
    } catch (const Error& error) {
      ++refused;
      CHECK_THAT(error.what(), ContainsSubstring("m.onnx: "));
    }
  }
  CHECK(refused > 100);
  CHECK(refused < 500);
}

}  // namespace
}  // namespace opdiff
