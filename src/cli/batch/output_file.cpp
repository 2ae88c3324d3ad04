#include "cli/batch/output_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <limits>
#include <system_error>

#include "cli/command.h"
#include "cli/console.h"
#include "json/fields.h"
#include "text/digest.h"

namespace tokendraw::cli {
namespace {

constexpr std::string_view kJournalMark = R"({"tokendraw_resume":1,)";
constexpr std::size_t kMaxUnwrittenBytes = std::size_t{1} << 20;

void check_write(bool succeeded, const std::string& path) {
  if (succeeded) return;
  if (errno == EPIPE) throw OutputClosed();
  throw std::system_error(errno, std::generic_category(), "cannot write " + path);
}

void write_all(int descriptor, std::string_view bytes, const std::string& path) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    check_write(count >= 0, path);
    bytes.remove_prefix(count);
  }
}

std::string read_up_to(std::istream& file, std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(file.read(bytes.data(), static_cast<std::streamsize>(size)).gcount());
  return bytes;
}

// Whether the rest of the file is one line with no end, which starts as results do.
bool is_unfinished_result(std::istream& file) {
  const bool starts_so = file.peek() == '{' || std::isdigit(file.peek()) != 0;
  return starts_so && file.ignore(std::numeric_limits<std::streamsize>::max(), '\n').eof();
}

}  // namespace

std::uint64_t checksum(std::string_view bytes) {
  std::uint64_t sum = 0;
  std::memcpy(&sum, sha256(bytes).data(), sizeof sum);
  return sum;
}

void Tally::add(const Tally& more) {
  records += more.records;
  failed += more.failed;
  cut_off += more.cut_off;
}

OutputFile::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

OutputFile::OutputFile(Options options, const Json& settings, int input_descriptor)
    : options_(std::move(options)) {
  const std::string& path = options_.path;
  const auto fail = [&](const std::string& problem) {
    throw InvalidRequest("output", "cannot write " + path + ": " + problem);
  };
  file_.number = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (file_.number < 0) fail(std::strerror(errno));
  struct stat output{};
  struct stat input{};
  fstat(file_.number, &output);
  fstat(input_descriptor, &input);
  if (!S_ISREG(output.st_mode)) return;
  if (output.st_dev == input.st_dev && output.st_ino == input.st_ino) fail("it is the input");
  if (path == "/dev/stdout" || path.starts_with("/dev/fd/")) return;
  if (flock(file_.number, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fail("another run is writing it");
  }

  journal_path_ = path + ".resume";
  std::ifstream journal(journal_path_, std::ios::binary);
  if (!kJournalMark.starts_with(read_up_to(journal, kJournalMark.size()))) {
    fail(journal_path_ + " is in the way, and is not tokendraw's");
  }
  Json sums = Json::object();
  for (const auto& [name, text] : members_of(settings, "settings")) {
    sums[name] = checksum(text.get<std::string>());
  }
  opening_ = std::string(kJournalMark) + R"("settings":)" + dump_json(sums) + "}\n";
}

void OutputFile::refuse(const std::string& problem) const {
  throw InvalidRequest("output", options_.path + " " + problem +
                                     "; name another file, or add --overwrite to replace it");
}

void OutputFile::check_settings(const std::string& opening) const {
  if (opening + '\n' == opening_) return;
  const Json earlier =
      member(Json::parse(opening, nullptr, /*allow_exceptions=*/false), "settings");
  if (!earlier.is_object())
    refuse("exists, and " + journal_path_ + " does not show it to be this run's");
  const Json now = parse_json(opening_)["settings"];
  for (const Json* settings : {&now, &earlier}) {
    for (const auto& [name, sum] : members_of(*settings, "settings")) {
      if (member(earlier, name) == member(now, name)) continue;
      refuse("was made with another " + (name == "model" ? "MODEL" : flag_spelling(name)));
    }
  }
}

// Whether `rest`, the end of the file, is the start of that entry's result. One that was edited
// still has its last line's end.
bool OutputFile::is_torn(std::string_view rest, const Entry& entry) const {
  if (rest.size() >= entry.size ||
      std::cmp_greater_equal(std::ranges::count(rest, '\n'), entry.lines)) {
    return false;
  }
  // With no whole result before it, only this ties the file to the journal.
  const std::string_view start(entry.start.data(), entry.start.size());
  return kept_bytes_ > 0 || start.starts_with(rest.substr(0, start.size()));
}

Tally OutputFile::resume(const std::function<std::optional<std::uint64_t>()>& next_input) {
  Tally tally;
  if (journal_path_.empty() || options_.overwrite) return tally;
  const std::uint64_t size = std::filesystem::file_size(options_.path);
  if (size == 0) return tally;
  std::ifstream file(options_.path, std::ios::binary);
  std::ifstream journal(journal_path_, std::ios::binary);
  std::string opening;
  std::getline(journal, opening);
  check_settings(opening);

  while (kept_bytes_ < size) {
    Entry entry;
    if (!journal.read(reinterpret_cast<char*>(&entry), sizeof entry)) {
      if (kept_bytes_ > 0 && is_unfinished_result(file)) break;
      refuse("has more in it than the last run wrote");
    }
    const std::string text = read_up_to(file, std::min(entry.size, size - kept_bytes_));
    if (checksum(text) != entry.output) {
      if (is_torn(text, entry)) break;
      refuse("has changed since the last run, at result " + std::to_string(tally.records + 1));
    }
    if (next_input() != entry.input) {
      if (entry.failed > 0) {
        refuse("has a failure for prompt " + std::to_string(tally.records + 1) +
               ", which now differs. To keep the results, put it back and add the mended one at "
               "the input's end");
      }
      refuse("was made from another input: they differ at prompt " +
             std::to_string(tally.records + 1));
    }
    tally.add({1, entry.failed, entry.cut_off});
    kept_bytes_ += entry.size;
  }
  kept_journal_bytes_ = opening_.size() + tally.records * sizeof(Entry);
  return tally;
}

void OutputFile::start() {
  if (journal_path_.empty()) return;
  journal_.number = open(journal_path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  check_write(journal_.number >= 0, journal_path_);
  check_write(ftruncate(file_.number, static_cast<off_t>(kept_bytes_)) == 0, options_.path);
  check_write(ftruncate(journal_.number, static_cast<off_t>(kept_journal_bytes_)) == 0,
              journal_path_);
  if (kept_journal_bytes_ == 0) write_all(journal_.number, opening_, journal_path_);
}

void OutputFile::add(std::uint64_t input, std::string_view text, const Tally& tally) {
  Entry entry{.input = input,
              .output = checksum(text),
              .size = text.size(),
              .lines = static_cast<std::uint32_t>(std::ranges::count(text, '\n')),
              .failed = static_cast<std::uint16_t>(tally.failed),
              .cut_off = static_cast<std::uint16_t>(tally.cut_off)};
  text.copy(entry.start.data(), entry.start.size());
  unwritten_entries_.append(reinterpret_cast<const char*>(&entry), sizeof entry);
  unwritten_ += text;
  if (unwritten_.size() > kMaxUnwrittenBytes) flush();
}

void OutputFile::flush() {
  if (unwritten_.empty()) return;
  if (!journal_path_.empty()) {
    write_all(journal_.number, unwritten_entries_, journal_path_);
    check_write(fdatasync(journal_.number) == 0 || errno == EINVAL, journal_path_);
  }
  write_all(file_.number, unwritten_, options_.path);
  unwritten_entries_.clear();
  unwritten_.clear();
}

}  // namespace tokendraw::cli
