// The file is a ZIP archive. FOLDER/data.pkl holds a dictionary whose values are calls of
//
//   _rebuild_tensor_v2(("storage", TYPE, KEY, device, length), first element, shape, strides, ...)
//
// and FOLDER/data/KEY holds a storage's elements, which several tensors may share.
#include "llama/import/torch_file.h"

#include <algorithm>
#include <stdexcept>

#include "llama/import/pickle.h"
#include "llama/import/zip_archive.h"

namespace tokendraw::llama {
namespace {

constexpr std::uint64_t kMaxPickleBytes = 2 << 20;  // A tensor takes about 150.
constexpr std::size_t kMaxNameBytes = 1024;
constexpr std::size_t kMaxDimensions = 8;

using Kind = Pickled::Kind;

const Pickled& item(const Pickled& parent, std::size_t index, Kind kind) {
  if (index >= parent.items.size() || parent.items[index]->kind != kind ||
      parent.items[index]->text.size() > kMaxNameBytes) {
    throw std::runtime_error("it is not a dictionary of tensors");
  }
  return *parent.items[index];
}

std::int64_t count_at(const Pickled& parent, std::size_t index) {
  const std::int64_t count = item(parent, index, Kind::integer).integer;
  if (count < 0 || count > kMaxTensorBytes) throw std::runtime_error("a size is out of range");
  return count;
}

TensorShape shape_of(const Pickled& tuple) {
  if (tuple.items.size() > kMaxDimensions) throw std::runtime_error("a shape is too long");
  TensorShape shape(tuple.items.size());
  for (std::size_t i = 0; i < shape.size(); ++i) shape[i] = count_at(tuple, i);
  return shape;
}

std::string dotted(const Pickled& name) {
  std::string text(name.text.substr(0, name.text.size() - 1));
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~'; }, '.');
  return text;
}

const Pickled& tensor_arguments(const Pickled& value) {
  const bool is_parameter = dotted(item(value, 0, Kind::name)) == "torch._utils._rebuild_parameter";
  const Pickled& call = is_parameter ? item(item(value, 1, Kind::tuple), 0, Kind::call) : value;
  if (const std::string name = dotted(item(call, 0, Kind::name));
      name != "torch._utils._rebuild_tensor_v2") {
    throw std::runtime_error("its pickle calls " + name + ", and we run no code from a checkpoint");
  }
  return item(call, 1, Kind::tuple);
}

std::string dtype_of(const std::string& storage) {
  if (storage == "torch.HalfStorage") return "F16";
  if (storage == "torch.BFloat16Storage") return "BF16";
  if (storage == "torch.FloatStorage") return "F32";
  return storage == "torch.DoubleStorage" ? "F64" : "of " + storage;
}

class TorchArchive {
 public:
  explicit TorchArchive(const std::filesystem::path& file)
      : file_(file), entries_(read_zip_directory(file)) {
    const std::string first = entries_.empty() ? "" : entries_.begin()->first;
    folder_ = first.substr(0, first.find('/') + 1);
    if (entries_.contains(folder_ + "byteorder") && read("byteorder") != "little") {
      throw std::runtime_error("it is not little-endian");
    }
  }

  void add_to(StoredTensors& tensors) const {
    const std::string bytes = read("data.pkl");
    const Pickle pickle(bytes);
    const Pickled& dict = pickle.root();
    if (dict.kind != Kind::dict) throw std::runtime_error("it is not a dictionary of tensors");
    for (std::size_t i = 0; i < dict.items.size(); i += 2) {
      const std::string name(item(dict, i, Kind::text).text);
      const Pickled& arguments = tensor_arguments(item(dict, i + 1, Kind::call));
      if (!tensors.emplace(name, describe(name, arguments)).second) {
        throw std::runtime_error(name + " is in another shard too");
      }
    }
  }

 private:
  ZipEntry entry(const std::string& name) const {
    const auto found = entries_.find(folder_ + name);
    if (found == entries_.end()) throw std::runtime_error("it lacks " + name);
    return found->second;
  }

  std::string read(const std::string& name) const {
    return read_zip_entry(file_, entry(name), kMaxPickleBytes);
  }

  StoredTensor describe(const std::string& name, const Pickled& arguments) const {
    const Pickled& storage = item(item(arguments, 0, Kind::reference), 0, Kind::tuple);
    StoredTensor tensor{file_, dtype_of(dotted(item(storage, 1, Kind::name))),
                        shape_of(item(arguments, 2, Kind::tuple))};
    const TensorShape& shape = tensor.shape;
    // No weight of ours is of another type or rank, so such a tensor is never read.
    if (!tensor.is_float() || shape.empty() || shape.size() > 2) return tensor;

    const TensorShape strides = shape_of(item(arguments, 3, Kind::tuple));
    const auto has_strides = [&](const TensorShape& wanted) {
      for (std::size_t i = 0; i < shape.size(); ++i) {
        if (shape[i] > 1 && (i >= strides.size() || strides[i] != wanted[i])) return false;
      }
      return true;
    };
    if (!has_strides(shape.size() == 1 ? TensorShape{1} : TensorShape{shape[1], 1})) {
      tensor.by_columns = shape.size() == 2 && has_strides({1, shape[0]});
      if (!tensor.by_columns) throw std::runtime_error(name + " is not contiguous");
    }
    const ZipEntry data = entry("data/" + std::string(item(storage, 2, Kind::text).text));
    const std::int64_t start = count_at(arguments, 1) * tensor.element_bytes();
    double bytes = tensor.element_bytes();  // Exact for any real file, and cannot wrap.
    for (const std::int64_t length : shape) bytes *= static_cast<double>(length);
    if (static_cast<double>(start) + bytes > static_cast<double>(data.bytes)) {
      throw std::runtime_error(name + " is larger than its storage");
    }
    tensor.offset = data.offset + start;
    tensor.bytes = static_cast<std::uint64_t>(bytes);
    return tensor;
  }

  std::filesystem::path file_;
  std::map<std::string, ZipEntry> entries_;
  std::string folder_;
};

}  // namespace

void add_torch_file(const std::filesystem::path& file, StoredTensors& tensors) {
  try {
    if (read_zip_entry(file, {0, 2}, 2) != "PK") {
      throw std::runtime_error(
          "it is not the ZIP archive that torch.save writes since PyTorch 1.6; transformers' "
          "save_pretrained converts an older file");
    }
    TorchArchive(file).add_to(tensors);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(file.filename().string() + " cannot be read: " + error.what());
  }
}

}  // namespace tokendraw::llama
