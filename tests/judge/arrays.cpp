// .npy, .npz and .safetensors files in every form, and bad ones.

#include <fmt/format.h>
#include <zip.h>

#include <catch2/generators/catch_generators.hpp>
#include <random>

#include "io/npy.hpp"
#include "load/named_graph.hpp"
#include "opdiff/fill.hpp"
#include "tests/runner/run.hpp"

namespace opdiff {
namespace {

using namespace std::string_literals;
using Numbers = std::vector<double>;

std::string npy(const std::string& header, const std::string& data, char version = 1) {
  const auto length = static_cast<std::uint32_t>(header.size());
  return "\x93NUMPY"s + version + '\0' +
         std::string(reinterpret_cast<const char*>(&length), version == 1 ? 2 : 4) + header + data;
}

std::string header(const std::string& descr, const std::string& shape,
                   const std::string& fortran = "False") {
  return fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': ({}), }}  \n", descr, fortran,
                     shape);
}

Array in_memory(const std::string& bytes) {
  return npy_array("x.npy", bytes.size(), [bytes]() -> ByteReader {
    return [rest = bytes](std::span<std::byte> to) mutable {
      REQUIRE(to.size() <= rest.size());
      rest.erase(0, rest.copy(reinterpret_cast<char*>(to.data()), to.size()));
    };
  });
}

Numbers values_of(const std::string& bytes, DType dtype) {
  return in_memory(bytes).read(dtype).values();
}

void write_archive(const std::filesystem::path& file,
                   const std::map<std::string, std::string>& members, int method) {
  zip_t* archive = zip_open(file.c_str(), ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  for (const auto& [name, bytes] : members) {
    const zip_int64_t index = zip_file_add(
        archive, name.c_str(), zip_source_buffer(archive, bytes.data(), bytes.size(), 0), 0);
    zip_set_file_compression(archive, index, method, 0);
  }
  REQUIRE(zip_close(archive) == 0);
}

const std::string one_and_two = npy(header("<f4", "2,"), "\0\0\x80\x3f\0\0\0\x40"s);

TEST_CASE("each version, order and byte order of .npy is read") {
  const char version = GENERATE('\1', '\2', '\3');
  const auto read = [&](const std::string& head, const std::string& data, DType dtype) {
    return values_of(npy(head, data, version), dtype);
  };
  CHECK(read(header("<f4", "1,"), "\0\0\xc0\x3f"s, DType::f32) == Numbers{1.5});
  CHECK(read(header(">f4", ""), "\x3f\xc0\0\0"s, DType::f32) == Numbers{1.5});
  CHECK(read(header(">f2", "2,"), "\x3c\0\xc0\0"s, DType::f16) == Numbers{1, -2});
  CHECK(read(header(">i8", "1, 1"), "\0\0\0\0\0\0\1\2"s, DType::i64) == Numbers{258});
  CHECK(read(header("|b1", "3,"), "\0\1\xff"s, DType::boolean) == Numbers{0, 1, 1});
  CHECK(read(header("|i1", "2, 3", "True"), "\1\4\2\5\3\6", DType::i8) ==
        Numbers{1, 2, 3, 4, 5, 6});
  CHECK(read(header("|u1", "2, 2, 2", "True"), "\1\5\3\7\2\6\4\10", DType::u8) ==
        Numbers{1, 2, 3, 4, 5, 6, 7, 8});
  CHECK(read(header("<f8", "3, 0", "True"), "", DType::f64).empty());
  CHECK(read(R"({"shape":(1L,),"fortran_order":False,"descr":"i1"})", "\7", DType::i8) ==
        Numbers{7});
}

TEST_CASE("bf16 and fp8 come as their bits, or as f32 that holds them exactly") {
  for (const char* descr : {"<u2", "<i2", "|V2", "<V2"})
    CHECK(values_of(npy(header(descr, "1,"), "\xc0\x3f"), DType::bf16) == Numbers{1.5});
  CHECK(values_of(npy(header("|V1", ""), "\x3c"), DType::e4m3) == Numbers{1.5});
  CHECK(values_of(npy(header("<f1", ""), "\x3c"), DType::e5m2) == Numbers{1});
  CHECK(values_of(one_and_two, DType::e4m3) == Numbers{1, 2});
  CHECK_THROWS_WITH(values_of(npy(header("<f4", ""), "\1\0\x80\x3f"s), DType::bf16),
                    ContainsSubstring("not a value of bf16"));
  CHECK_THROWS_WITH(values_of(npy(header("<f2", ""), "\0\x3c"s), DType::bf16),
                    ContainsSubstring("it holds f16, and the graph has bf16"));
  CHECK_THROWS(values_of(npy(header("<f1", ""), "\x3c"), DType::e4m3));
}

TEST_CASE("what is written is read back bit for bit, in every dtype") {
  const Scratch scratch;
  const auto file = scratch.folder / "x.npy";
  for (int code = 0; code <= static_cast<int>(DType::boolean); ++code) {
    for (const Shape& shape : {Shape{}, {0}, {5}, {2, 3, 4}}) {
      const auto dtype = static_cast<DType>(code);
      const Tensor x = Fill::special.generate(dtype, shape, 1);
      write_npy(x, file);
      CHECK(std::ranges::equal(open_npy(file).as({dtype, shape}, "x").storage(), x.storage()));
      CHECK((std::filesystem::file_size(file) - x.storage().size()) % 64 == 0);
    }
  }
  const std::vector<std::byte> bytes{std::byte{1}, std::byte{2}, std::byte{3}};
  write_npy({DType::u8, Layout{{2}, {-2}, 2}, bytes}, file);
  CHECK(open_npy(file).read(DType::u8).values() == Numbers{3, 1});
  CHECK_THROWS_WITH(write_npy({DType::u8, Layout::dense({3}), bytes}, scratch.folder / "no/x.npy"),
                    ContainsSubstring("cannot write"));
}

TEST_CASE("a bad .npy is refused with its name and the cause") {
  const std::vector<std::pair<std::string, std::string>> files{
      {"", "empty"},
      {"\x93NUM", "truncated"},
      {one_and_two.substr(0, 30), "truncated"},
      {one_and_two.substr(0, one_and_two.size() - 1), "claims 8 bytes for f32[2], and 7 follow"},
      {one_and_two + one_and_two, "claims 8 bytes"},
      {npy(header("<f4", "1000000, 1000000"), "data"), "claims 4000000000000 bytes"},
      {npy(header("<f4", "4294967296, 4294967296"), ""), "truncated"},
      {npy(header("<f4", "0, 4294967296, 4294967296", "True"), ""), "limit"},
      {npy(header("<f4", "99999999999999999999,"), ""), "damaged"},
      {npy(header("<f4", "-1,"), ""), "damaged"},
      {npy(header("<f4", "1,1,1,1,1,1,1,1,1"), "data"), "more than 8 axes"},
      {"\x93NUMPY\2\0\xff\xff\xff\xff{"s, "truncated"},
      {npy(header("<f4", ""), "data", 4), "version 4.0"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 8\n", "Git LFS"},
      {npy(header("|O", "1,"), "\x80\4"), "pickled"},
      {"\x80\4\x95 and more", "pickle"},
      {npy("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': ()}", "data"), "records"},
      {npy(header("<c8", ""), "12345678"), "\"<c8\" is not"},
      {npy(header("", ""), ""), "is not one"},
      {npy(header("<f8", ""), "12345678"), "it holds f64, and the graph has f32"},
      {npy(header("<i4", ""), "data"), "it holds i32"},
      {npy("{'descr': '<f4', 'shape': ()}", "data"), "'fortran_order' is missing"},
      {npy("{'shape': (), 'shapes': ()}", "data"), "unknown key"},
      {npy("{'descr", ""), "damaged"},
      {npy(header("<f4", "") + "x", "data"), "damaged"},
      {"1.0, 2.0\n", "not a .npy file"}};
  for (const auto& [bytes, cause] : files) {
    CHECK_THROWS_WITH(values_of(bytes, DType::f32),
                      ContainsSubstring("x.npy: ") && ContainsSubstring(cause));
  }
  CHECK_THROWS_WITH(in_memory(one_and_two).as({DType::f32, {1, 2}}, "y"),
                    "x.npy: its shape is 2, and the graph's 'y' is f32[1x2]");
}

TEST_CASE("a mutated .npy is read whole, or refused") {
  std::mt19937 random(1);
  const std::string letters = "0123456789(),:'{} <>|fiuV\0\1\2\xff"s;
  int read = 0;
  for (int i = 0; i < 3000; ++i) {
    std::string bytes = npy(header(">f4", "2, 1, 3", "True"), std::string(24, 'x'));
    for (unsigned n = random() % 3; n-- > 0;)
      bytes.replace(random() % bytes.size(), random() % 2, 1, letters[random() % letters.size()]);
    try {
      const Numbers values = values_of(bytes, DType::f32);
      CHECK(values.size() == 6);
      ++read;
    } catch (const Error& error) {
      CHECK_THAT(error.what(), Catch::Matchers::StartsWith("x.npy: "));
    }
  }
  CHECK((read > 1000 && read < 2000));
}

TEST_CASE("the members of a .npz are found by name, and a damaged one is refused") {
  const int method = GENERATE(ZIP_CM_STORE, ZIP_CM_DEFLATE);
  Scratch scratch;
  const std::string file = scratch.folder / GENERATE("lr=1.npz", "LR=1.NPZ");
  const auto open = [](const std::vector<std::string>& words) { return open_arrays(words); };
  const std::string seven = npy(header("|u1", ""), "\7");
  write_archive(file, {{"x.npy", one_and_two}, {"/a/b:0.npy", seven}}, method);
  CHECK(open({file}).at("x").read(DType::f32).values() == Numbers{1, 2});
  CHECK(open({"x=" + file}).size() == 1);
  CHECK(open({"y=" + file + ":/a/b:0"}).at("y").read(DType::u8).values() == Numbers{7});
  CHECK_THROWS_WITH(open({"xx=" + file}), ContainsSubstring("unknown member 'xx'"));
  CHECK_THROWS_WITH(open({file, "x=" + file}), ContainsSubstring("'x' is given twice"));

  write_archive(file, {{"arr_0.npy", one_and_two}}, method);
  CHECK(open({"y=" + file}).at("y").shape == Shape{2});
  CHECK_THROWS_WITH(open({"y=" + file + ":x"}), ContainsSubstring("unknown member 'x'"));
  const std::string whole = scratch.read(file);
  std::string flipped = whole;
  flipped[whole.find("PK\1\2") - 3] ^= 1;
  scratch.write(file, flipped);
  CHECK_THROWS_WITH(open({file}).at("arr_0").read(DType::f32), ContainsSubstring("damaged"));
  scratch.write(file, whole.substr(0, whole.size() / 2));
  CHECK_THROWS_WITH(open({file}), ContainsSubstring(file + ": it is truncated"));

  write_archive(file, {{"x.npy", seven}, {"notes.npy", npy(header("|O", ""), "")}}, method);
  CHECK(open({"x=" + file}).size() == 1);
  CHECK_THROWS_WITH(open({file}), ContainsSubstring(file + ":notes: it holds pickled"));
  write_archive(file, {{"model/data.pkl", "\x80"}}, method);
  CHECK_THROWS_WITH(open({file}), ContainsSubstring("torch.save"));
}

std::string safetensors(const std::string& header, const std::string& data) {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), 8) + header + data;
}

/// As safetensors 0.8.0 saved [1.5, -2] in four dtypes, and True, from PyTorch.
const std::string from_pytorch = safetensors(
    R"({"__metadata__":{"format":"pt"},"d":{"dtype":"F32","shape":[2,1],"data_offsets":[0,8]},)"
    R"("a":{"dtype":"BF16","shape":[2],"data_offsets":[8,12]},)"
    R"("b":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[12,14]},)"
    R"("c":{"dtype":"F8_E5M2","shape":[2],"data_offsets":[14,16]},)"
    R"("e":{"dtype":"BOOL","shape":[],"data_offsets":[16,17]}}     )",
    "\0\0\xc0?\0\0\0\xc0\xc0?\0\xc0<\xc0>\xc0\1"s);

std::string one_tensor(const std::string& dtype, const std::string& shape,
                       const std::string& offsets) {
  return fmt::format(R"({{"x":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}}}})", dtype, shape,
                     offsets);
}

TEST_CASE("a .safetensors file is read as a .npz is, and says bf16 and fp8 itself") {
  const Scratch scratch;
  const std::string file = scratch.folder / GENERATE("t.safetensors", "T.SafeTensors");
  const auto open = [](const std::string& word) { return open_arrays({word}); };
  scratch.write(file, from_pytorch);
  const Arrays all = open(file);
  CHECK(all.size() == 5);
  for (const auto& [name, dtype] : std::map<std::string, DType>{
           {"a", DType::bf16}, {"b", DType::e4m3}, {"c", DType::e5m2}, {"d", DType::f32}})
    CHECK(all.at(name).read(dtype).values() == Numbers{1.5, -2});
  CHECK(all.at("d").read(DType::bf16).values() == Numbers{1.5, -2});
  CHECK(all.at("e").as({DType::boolean, {}}, "e").values() == Numbers{1});
  CHECK_THROWS_WITH(all.at("b").read(DType::e5m2),
                    file + ":b: it holds e4m3, and the graph has e5m2");
  CHECK_THROWS_WITH(all.at("a").read(DType::f16), ContainsSubstring("it holds bf16"));
  CHECK(open("d=" + file).size() == 1);
  CHECK(open("y=" + file + ":d").at("y").shape == Shape{2, 1});
  CHECK_THROWS_WITH(open("y=" + file), ContainsSubstring("unknown member 'y'"));

  // These lengths start as a pickle does, and as a zip archive does.
  for (const std::size_t length : {0x80, 0x4B50}) {
    std::string padded = one_tensor("I8", "1", "0,1");
    padded.resize(length, ' ');
    scratch.write(file, safetensors(padded, "\xfe"));
    CHECK(open("y=" + file).at("y").read(DType::i8).values() == Numbers{-2});
  }
}

TEST_CASE("a bad .safetensors file is refused with its name and the cause") {
  const Scratch scratch;
  const std::string file = scratch.folder / "x.safetensors";
  const std::vector<std::pair<std::string, std::string>> files{
      {"", "empty"},
      {"abc", "truncated"},
      {from_pytorch.substr(0, 100), "truncated: its header needs 320 bytes"},
      {from_pytorch.substr(0, from_pytorch.size() - 1), "truncated: its header claims 17 bytes"},
      {from_pytorch + "x", "and 18 follow"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
      {"1.0, 2.0, 3.0\n", "not a .safetensors file"},
      {safetensors("{}", ""), "no tensor"},
      {safetensors("[]", ""), "damaged"},
      {safetensors(R"({"x": )", ""), "damaged"},
      {safetensors(R"({"x": {}})", ""), "data_offsets"},
      {safetensors(R"({"x": )" + std::string(99'999, '[') + std::string(99'999, ']') + "}", ""),
       "damaged"},
      {safetensors(one_tensor("F32", "-1", "0,4"), "data"), "not a list of sizes"},
      {safetensors(one_tensor("F32", "1.5", "0,4"), "data"), "not a list of sizes"},
      {safetensors(one_tensor("F32", "1", "4,0"), "data"), "not a start and an end"},
      {safetensors(one_tensor("F32", "1", "4,8"), "somedata"), "gap"},
      {safetensors(one_tensor("F32", "4294967296,4294967296", "0,4"), "data"), "claims"},
      {safetensors(one_tensor("F32", "1,1,1,1,1,1,1,1,1", "0,4"), "data"), "more than 8 axes"},
      {safetensors(one_tensor("C64", "", "0,8"), "somedata"), "\"C64\" is not one"},
      {safetensors(one_tensor("I32", "", "0,4"), "data"), "it holds i32, and the graph has f32"}};
  for (const auto& [bytes, cause] : files) {
    scratch.write(file, bytes);
    CHECK_THROWS_WITH(open_arrays({file}).at("x").read(DType::f32),
                      ContainsSubstring(file) && ContainsSubstring(cause));
  }
}

}  // namespace
}  // namespace opdiff
