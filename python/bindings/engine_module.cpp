// The engine, for tokendraw.LLM. Its thread takes the GIL to run logits processors, so every call
// that may wait for that thread lets go of the GIL first.
#include <nanobind/ndarray.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <nlohmann/json.hpp>
#include <system_error>
#include <thread>

#include "chat/conversation_json.h"
#include "chat/option_checks.h"
#include "gil.h"
#include "json/response_format.h"
#include "json/values.h"
#include "options/table.h"
#include "outputs.h"
#include "params.h"
#include "params/suggestion.h"
#include "tokendraw/chat.h"
#include "tokendraw/engine.h"
#include "tokendraw/error.h"
#include "tokendraw/load.h"
#include "tokendraw/param_table.h"

namespace tokendraw::python {
namespace {

using namespace nb::literals;
using WithoutGil = nb::call_guard<ReleasedGil>;

// Readable when a request has output. Python waits on it, so Ctrl-C and asyncio both work.
class Signal {
 public:
  Signal() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
  }
  Signal(const Signal&) = delete;
  ~Signal() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  void raise() const { eventfd_write(descriptor_, 1); }
  void clear() const {
    eventfd_t count = 0;
    eventfd_read(descriptor_, &count);
  }

 private:
  int descriptor_;
};

// Python's handle. The engine holds the signal itself, and so needs no GIL to drop it.
struct SharedSignal {
  std::shared_ptr<const Signal> signal = std::make_shared<Signal>();
};

struct Stream {
  std::optional<Generation> generation;
  std::size_t vocab_size;
  ReplyReader reader;

  Stream(Generation started, std::size_t size, ReplyReader replies)
      : generation(std::move(started)), vocab_size(size), reader(std::move(replies)) {}
  Stream(const Stream&) = delete;
  ~Stream() {
    const ReleasedGil released;
    generation.reset();
  }

  nb::object poll() {
    std::optional<Output> chunk = [&] {
      const ReleasedGil released;
      return generation->poll();
    }();
    if (!chunk) return nb::none();
    return to_python(std::move(*chunk), vocab_size, reader);
  }
};

// Gets the prompt, the output and a copy of the row. Returns float32 logits, or None if it failed.
using PythonProcessor =
    std::function<nb::object(std::vector<TokenId>, std::vector<TokenId>, nb::object)>;

// It notes its thread in `runner`, under the GIL.
LogitsProcessor wrap(PythonProcessor processor, std::shared_ptr<std::thread::id> runner) {
  return [processor = std::move(processor), runner = std::move(runner)](auto prompt, auto output,
                                                                        std::span<float> logits) {
    const nb::gil_scoped_acquire acquired;
    *runner = std::this_thread::get_id();
    const nb::object changed =
        processor({prompt.begin(), prompt.end()}, {output.begin(), output.end()},
                  to_numpy({logits.begin(), logits.end()}, 0));
    if (changed.is_none()) throw std::runtime_error("it raised an exception");
    const auto row = nb::cast<nb::ndarray<const float, nb::ndim<1>, nb::c_contig>>(changed);
    std::copy_n(row.data(), std::min(row.size(), logits.size()), logits.begin());
  };
}

struct PythonConversation {
  Conversation conversation;
  std::optional<GuidedDecoding> response_format;
};

class PythonEngine {
 public:
  PythonEngine(StartedEngine started, const ChatSettings& chat)
      : tokenizer_(started.tokenizer),
        chat_(*tokenizer_, chat),
        limits_(started.engine->limits()),
        generation_config_(std::move(started.generation_config)),
        engine_(std::move(started.engine)) {}
  PythonEngine(const PythonEngine&) = delete;
  ~PythonEngine() { close(); }

  void close() {
    if (getpid() != process_) {
      // Its threads and workers are the parent's, so it is never destroyed here.
      static auto* const inherited = new std::vector<std::shared_ptr<Engine>>;
      inherited->push_back(std::move(engine_));
      return;
    }
    std::shared_ptr<Engine> closing = std::move(engine_);
    const ReleasedGil released;
    closing.reset();
  }

  // The engine's thread cannot wait for itself.
  void check_caller() const {
    if (engine_ && getpid() == process_ && *engine_thread_ == std::this_thread::get_id()) {
      throw std::runtime_error(
          "a logits processor cannot call its own LLM, which is waiting for it; use a second LLM");
    }
  }

  Stream* submit(nb::handle prompt, const Params& params, const SharedSignal& shared,
                 const std::vector<PythonProcessor>& processors, nb::handle draft) {
    // First, since another thread may shut the engine down while a chat is rendered.
    auto [request, reader] = request_for(prompt, params.values);
    if (!engine_) throw std::runtime_error("this LLM has been shut down");
    if (getpid() != process_) {
      throw std::runtime_error("this LLM was made before a fork; make one in this process");
    }
    check_caller();
    // The requests of one call share their signal.
    request.call = reinterpret_cast<std::uintptr_t>(shared.signal.get());
    for (const PythonProcessor& processor : processors)
      request.logits_processors.push_back(wrap(processor, engine_thread_));
    if (nb::isinstance<nb::str>(draft)) {
      request.draft = {tokenizer_->encode(read<std::string>(draft, "draft"), false)};
    } else if (!draft.is_none()) {
      request.draft = {read_list<TokenId>(draft, "draft")};
    }

    std::shared_ptr<Engine> held = engine_;
    const ReleasedGil released;
    const std::shared_ptr<Engine> engine = std::move(held);  // Dropped before the GIL comes back.
    Generation generation = engine->submit(std::move(request));
    generation.on_news([signal = shared.signal] { signal->raise(); });
    return new Stream(std::move(generation), limits_.vocab_size, std::move(reader));
  }

  std::vector<TokenId> encode_chat(const PythonConversation& chat) const {
    return chat_.encode(chat.conversation);
  }

  const Tokenizer& tokenizer() const { return *tokenizer_; }
  Params generation_config() const { return {generation_config_}; }

 private:
  ChatRequest request_for(nb::handle prompt, SamplingParams params) const {
    if (nb::isinstance<nb::str>(prompt))
      return {{read<std::string>(prompt, "prompt"), std::move(params)}};
    if (!nb::isinstance<PythonConversation>(prompt))
      return {{read_list<TokenId>(prompt, "prompt"), std::move(params)}};
    const auto& [conversation, response_format] = nb::cast<const PythonConversation&>(prompt);
    set_response_format(params, response_format);
    const ReleasedGil released;
    return chat_.build(conversation, std::move(params));
  }

  std::shared_ptr<const Tokenizer> tokenizer_;
  ChatRequestBuilder chat_;
  ModelLimits limits_;
  SamplingParams generation_config_;
  std::shared_ptr<Engine> engine_;  // Under the GIL.
  std::shared_ptr<std::thread::id> engine_thread_ = std::make_shared<std::thread::id>();
  pid_t process_ = getpid();
};

Option find_option(EngineSettings& settings, const std::string& name) {
  Options table = option_table(settings);
  chat::add_option_checks(table, settings.chat);
  std::vector<std::string_view> names;
  for (const Option& option : table) {
    if (option.name == name) return option;
    names.push_back(option.name);
  }
  throw nb::type_error((name + ": is not an option of LLM" + did_you_mean(name, names)).c_str());
}

// The type is checked here, and the value by the table, as a flag's is. None keeps the default.
void set_option(EngineSettings& settings, const std::string& name, nb::handle value) {
  const Option option = find_option(settings, name);
  if (value.is_none()) return;
  if (option.is_switch()) return option.set(read<bool>(value, name) ? "true" : "false");
  if (option.is_count()) return option.set(std::to_string(read<std::int64_t>(value, name)));
  option.set(read<std::string>(value, name));
}

void bind_settings(nb::module_& module) {
  nb::class_<EngineSettings>(module, "EngineSettings")
      .def("__init__",
           [](EngineSettings* self, std::string model) {
             // An LLM has one caller, so its cache has nothing to hide.
             new (self) EngineSettings{std::move(model), {}, {.prefix_reuse = PrefixReuse::any}};
           })
      .def("__setitem__", set_option, "name"_a, "value"_a.none())
      .def("__getitem__", [](EngineSettings& self, const std::string& name) {
        return find_option(self, name).get();
      });
}

void start(PythonEngine* self, EngineSettings settings, Progress progress, Notice notice) {
  settings.load.notice = std::move(notice);
  settings.load.progress = std::move(progress);
  const ReleasedGil released;
  new (self) PythonEngine(start_engine(settings), settings.chat);
}

}  // namespace
}  // namespace tokendraw::python

NB_MODULE(_engine, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature.
  using namespace tokendraw;
  using namespace tokendraw::python;
  nb::module_::import_("tokendraw._core");
  bind_settings(module);
  nb::class_<SharedSignal>(module, "Signal")
      .def(nb::init<>())
      .def("fileno", [](const SharedSignal& self) { return self.signal->descriptor(); })
      .def("clear", [](const SharedSignal& self) { self.signal->clear(); });
  nb::class_<Stream>(module, "Stream")
      .def("poll", &Stream::poll, nb::sig("def poll(self) -> dict[str, typing.Any] | None"))
      .def("cancel", [](Stream& self) { self.generation->cancel(); }, WithoutGil());
  nb::class_<PythonConversation>(module, "Conversation")
      .def("__init__", [](PythonConversation* self, std::string_view text, std::string variables) {
        const Json body = parse_json(text, "messages");
        // Parsing the variables here would round a long integer.
        new (self)
            PythonConversation{conversation_from_json(body, {.variables = std::move(variables)}),
                               read_response_format(member(body, "response_format"))};
      });
  nb::class_<PythonEngine>(module, "Engine")
      .def("__init__", start, "settings"_a, "progress"_a, "notice"_a)
      .def_prop_ro("generation_config", &PythonEngine::generation_config)
      .def("submit", &PythonEngine::submit, "prompt"_a.none(), "params"_a, "signal"_a,
           "processors"_a, "draft"_a.none())
      .def("piece",
           [](const PythonEngine& self, TokenId token) {
             const std::string_view piece = self.tokenizer().piece(token);
             return nb::bytes(piece.data(), piece.size());
           })
      .def("encode_chat", &PythonEngine::encode_chat, WithoutGil())
      .def("check_caller", &PythonEngine::check_caller)
      .def("close", &PythonEngine::close);
}
