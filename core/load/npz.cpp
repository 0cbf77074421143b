#include <zip.h>

#include "io/npy.hpp"
#include "load/named_graph.hpp"
#include "tensor/text.hpp"

namespace opdiff {
namespace {

using Archive = std::shared_ptr<zip_t>;

Archive open_archive(const std::filesystem::path& file) {
  int code = 0;
  if (zip_t* archive = zip_open(file.c_str(), ZIP_RDONLY, &code)) return {archive, zip_discard};
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  throw Error(code == ZIP_ER_NOENT ? cause : "it is truncated, or not a .npz archive: " + cause);
}

ByteReader member_reader(const Archive& archive, const zip_stat_t& member) {
  zip_file_t* opened = zip_fopen_index(archive.get(), member.index, 0);
  require(opened != nullptr, "it cannot be read: {}", zip_strerror(archive.get()));
  const std::shared_ptr<zip_file_t> file(opened, [archive](zip_file_t* f) { zip_fclose(f); });
  return [file, left = member.size](std::span<std::byte> to) mutable {
    const auto expect = [&](zip_int64_t got, zip_int64_t wanted) {
      require(got >= 0, "it is damaged: {}", zip_file_strerror(file.get()));
      require(got == wanted, "it is damaged: its size is not what the archive says");
    };
    expect(zip_fread(file.get(), to.data(), to.size()), std::ssize(to));
    left -= to.size();
    // libzip compares the checksum only once it is asked for more than there is.
    if (char beyond = 0; left == 0) expect(zip_fread(file.get(), &beyond, 1), 0);
  };
}

}  // namespace

Arrays open_npz(const std::filesystem::path& file, const std::string& only) {
  const Archive archive = about(file, [&] { return open_archive(file); });
  std::map<std::string, zip_stat_t> members;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t member;
    require(zip_stat_index(archive.get(), i, 0, &member) == 0, "{}: it is damaged: {}",
            file.string(), zip_strerror(archive.get()));
    std::string name = member.name;
    require(!name.ends_with("/data.pkl"),
            "{}: it is a pickle from torch.save, which is never loaded; use numpy.savez",
            file.string());
    if (name.ends_with(".npy")) name.resize(name.size() - 4);
    require(members.emplace(name, member).second, "{}: it has two members named '{}'",
            file.string(), name);
  }
  require(!members.empty(), "{}: the archive holds no array", file.string());
  if (!only.empty() && members.size() > 1) {
    if (!members.contains(only)) {
      throw Error(file.string() + ": " + unknown_name("member", only, keys_of(members)).what());
    }
    members = {{only, members.at(only)}};
  }
  Arrays arrays;
  for (const auto& [name, member] : members) {
    arrays[name] = npy_array(file.string() + ":" + name, member.size,
                             [archive, member] { return member_reader(archive, member); });
  }
  return arrays;
}

}  // namespace opdiff
