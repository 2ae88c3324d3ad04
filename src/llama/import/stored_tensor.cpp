#include "llama/import/stored_tensor.h"

#include <ggml.h>

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <fstream>
#include <stdexcept>

namespace tokendraw::llama {
namespace {

static_assert(std::endian::native == std::endian::little);

class FileReader {
 public:
  explicit FileReader(const std::filesystem::path& file) : file_(file) {
    stream_.rdbuf()->pubsetbuf(nullptr, 0);
    stream_.open(file, std::ios::binary);
    if (!stream_) throw std::runtime_error(file.filename().string() + " cannot be read");
  }

  void read(std::uint64_t offset, void* data, std::size_t size) {
    stream_.seekg(static_cast<std::streamoff>(offset));
    if (!stream_.read(static_cast<char*>(data), static_cast<std::streamsize>(size))) {
      damaged(file_, "it is cut short");
    }
  }

 private:
  std::filesystem::path file_;
  std::ifstream stream_;
};

void read_run(FileReader& reader, const StoredTensor& tensor, std::uint64_t first,
              std::span<float> values) {
  const auto read = [&](void* data) {
    reader.read(tensor.offset + first * tensor.element_bytes(), data,
                values.size() * tensor.element_bytes());
  };
  if (tensor.dtype == "F32") return read(values.data());
  if (tensor.dtype == "F64") {
    std::vector<double> doubles(values.size());
    read(doubles.data());
    std::ranges::transform(doubles, values.begin(), [](double value) {
      return std::abs(value) <= FLT_MAX ? static_cast<float>(value) : INFINITY;
    });
    return;
  }
  std::vector<std::uint16_t> halves(values.size());
  read(halves.data());
  const ggml_type type = tensor.dtype == "F16" ? GGML_TYPE_F16 : GGML_TYPE_BF16;
  ggml_get_type_traits(type)->to_float(halves.data(), values.data(), std::ssize(values));
}

}  // namespace

void damaged(const std::filesystem::path& file, const std::string& problem) {
  throw std::runtime_error(file.filename().string() + " is damaged: " + problem);
}

void read_bytes(const std::filesystem::path& file, std::uint64_t offset, void* data,
                std::size_t size) {
  FileReader(file).read(offset, data, size);
}

int StoredTensor::element_bytes() const {
  if (dtype == "F16" || dtype == "BF16") return 2;
  if (dtype == "F32") return 4;
  return dtype == "F64" ? 8 : 0;
}

void StoredTensor::read(std::uint64_t first, std::span<float> values) const {
  FileReader reader(file);
  if (!by_columns) return read_run(reader, *this, first, values);
  const std::size_t rows = shape[0], columns = shape[1];
  std::vector<float> run(values.size() / columns);
  for (std::size_t column = 0; column < columns; ++column) {
    read_run(reader, *this, column * rows + first / columns, run);
    for (std::size_t row = 0; row < run.size(); ++row) values[row * columns + column] = run[row];
  }
}

}  // namespace tokendraw::llama
