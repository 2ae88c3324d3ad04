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
#include "gil.h"
#include "outputs.h"
#include "params.h"
#include "tokendraw/chat.h"
#include "tokendraw/engine.h"
#include "tokendraw/error.h"
#include "tokendraw/load.h"

namespace tokendraw::python {
namespace {

using namespace nb::literals;
using WithoutGil = nb::call_guard<ReleasedGil>;

// Readable when a request has news. Python waits on it, so Ctrl-C and asyncio both work.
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

  Stream(Generation started, std::size_t size) : generation(std::move(started)), vocab_size(size) {}
  Stream(const Stream&) = delete;
  ~Stream() {
    const ReleasedGil released;
    generation.reset();
  }

  nb::object poll() {
    std::optional<Output> piece = [&] {
      const ReleasedGil released;
      return generation->poll();
    }();
    if (!piece) return nb::none();
    return to_python(std::move(*piece), vocab_size);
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

class PythonEngine {
 public:
  PythonEngine(const LoadedModel& target, const LoadedModel* draft, EngineOptions options,
               std::string_view chat_template)
      : tokenizer_(target.tokenizer),
        chat_(*tokenizer_, chat_template),
        limits_(target.model->limits()) {
    if (draft != nullptr) {
      options.draft_model = draft->model;
      options.draft_tokenizer = draft->tokenizer;
    }
    options.prefix_reuse = PrefixReuse::any;  // It has one caller.
    engine_ = std::make_shared<Engine>(target.model, tokenizer_, std::move(options));
  }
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

  Stream* submit(nb::handle prompt, const Params& params, const SharedSignal& news,
                 const std::vector<PythonProcessor>& processors, nb::handle draft) {
    // First, since another thread may shut the engine down while a chat is rendered.
    Request request = request_for(prompt, params.values);
    if (!engine_) throw std::runtime_error("this LLM has been shut down");
    if (getpid() != process_) {
      throw std::runtime_error("this LLM was made before a fork; make one in this process");
    }
    check_caller();
    // The requests of one call share their signal.
    request.call = reinterpret_cast<std::uintptr_t>(news.signal.get());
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
    generation.on_news([signal = news.signal] { signal->raise(); });
    return new Stream(std::move(generation), limits_.vocab_size);
  }

  std::vector<TokenId> encode_chat(const Conversation& conversation) const {
    return std::get<std::vector<TokenId>>(chat_.build(conversation).prompt);
  }

  const Tokenizer& tokenizer() const { return *tokenizer_; }

 private:
  Request request_for(nb::handle prompt, const SamplingParams& params) const {
    if (nb::isinstance<nb::str>(prompt)) return {read<std::string>(prompt, "prompt"), params};
    if (!nb::isinstance<Conversation>(prompt))
      return {read_list<TokenId>(prompt, "prompt"), params};
    const auto& conversation = nb::cast<const Conversation&>(prompt);
    const ReleasedGil released;
    return chat_.build(conversation, params);
  }

  std::shared_ptr<const Tokenizer> tokenizer_;
  ChatRequestBuilder chat_;
  ModelLimits limits_;
  std::shared_ptr<Engine> engine_;  // Under the GIL.
  std::shared_ptr<std::thread::id> engine_thread_ = std::make_shared<std::thread::id>();
  pid_t process_ = getpid();
};

void bind_loading(nb::module_& module) {
  nb::class_<LoadOptions>(module, "LoadOptions")
      .def(nb::init<>())
      .def_rw("dtype", &LoadOptions::dtype)
      .def_rw("cache_dtype", &LoadOptions::cache_dtype)
      .def_rw("threads", &LoadOptions::threads)
      .def_rw("max_seq_len", &LoadOptions::max_seq_len)
      .def_rw("cache_tokens", &LoadOptions::cache_tokens)
      .def_rw("max_num_tokens", &LoadOptions::max_batch_tokens)
      .def_prop_rw(
          "gpu_layers", [](const LoadOptions& self) { return self.gpu_layers.value_or(INT32_MAX); },
          [](LoadOptions& self, std::size_t layers) { self.gpu_layers = layers; });
  nb::class_<EngineOptions>(module, "EngineOptions")
      .def(nb::init<>())
      .def_rw("max_batch_size", &EngineOptions::max_batch_size)
      .def_rw("max_beam_width", &EngineOptions::max_beam_width)
      .def_rw("max_draft_len", &EngineOptions::max_draft_len)
      .def_rw("fixed_draft_len", &EngineOptions::fixed_draft_len)
      .def_rw("prompt_cache_bytes", &EngineOptions::prompt_cache_bytes)
      .def_rw("ngram_draft_size", &EngineOptions::ngram_draft_size);
  nb::class_<LoadedModel>(module, "LoadedModel")
      .def_prop_ro("generation_config",
                   [](const LoadedModel& self) { return Params{self.generation_config}; });
  module.def("load_model", [](const std::string& name, LoadOptions options, Progress progress) {
    options.progress = std::move(progress);
    const ReleasedGil released;
    return load_model(name, options);
  });
}

}  // namespace
}  // namespace tokendraw::python

NB_MODULE(_engine, module) {  // NOLINT(performance-unnecessary-value-param): nanobind's signature.
  using namespace tokendraw;
  using namespace tokendraw::python;
  nb::module_::import_("tokendraw._core");
  bind_loading(module);
  nb::class_<SharedSignal>(module, "Signal")
      .def(nb::init<>())
      .def("fileno", [](const SharedSignal& self) { return self.signal->descriptor(); })
      .def("clear", [](const SharedSignal& self) { self.signal->clear(); });
  nb::class_<Stream>(module, "Stream")
      .def("poll", &Stream::poll, nb::sig("def poll(self) -> dict[str, typing.Any] | None"))
      .def("cancel", [](Stream& self) { self.generation->cancel(); }, WithoutGil());
  nb::class_<Conversation>(module, "Conversation")
      .def("__init__", [](Conversation* self, std::string_view body) {
        new (self) Conversation(conversation_from_json(parse_json(body, "messages")));
      });
  nb::class_<PythonEngine>(module, "Engine")
      .def(nb::init<const LoadedModel&, const LoadedModel*, EngineOptions, std::string_view>(),
           "target"_a, "draft"_a.none(), "options"_a, "chat_template"_a)
      .def("submit", &PythonEngine::submit, "prompt"_a.none(), "params"_a, "news"_a, "processors"_a,
           "draft"_a.none())
      .def("piece",
           [](const PythonEngine& self, TokenId token) {
             const std::string_view piece = self.tokenizer().piece(token);
             return nb::bytes(piece.data(), piece.size());
           })
      .def("encode_chat", &PythonEngine::encode_chat, WithoutGil())
      .def("check_caller", &PythonEngine::check_caller)
      .def("close", &PythonEngine::close);
}
