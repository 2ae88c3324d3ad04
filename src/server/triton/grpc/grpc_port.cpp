#include "server/triton/grpc/grpc_port.h"

#include <fmt/format.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "server/triton/grpc/call.h"

namespace tokendraw::server::triton {
namespace {

// A call that comes while there is no service.
class EarlyCall : public grpc::ServerGenericBidiReactor {
 public:
  EarlyCall() { Finish(status_of({503, "the server is not serving"})); }

 private:
  void OnDone() override { delete this; }
};

int as_int(std::size_t value) { return static_cast<int>(std::min<std::size_t>(value, INT32_MAX)); }

class GrpcPort : public SidePort {
 public:
  GrpcPort(std::string host, std::uint16_t port, const TransportLimits& limits)
      : host_(std::move(host)), port_(port) {
    listen(limits, 0);
  }

  ~GrpcPort() override { shut_down(); }

  std::string address() const override { return address_; }

  void open(Service& service) override {
    // A gRPC server's limit on messages is fixed, and only a loaded model tells what it must be.
    if (const std::size_t extra_bytes = disagg::extra_body_bytes(service); extra_bytes > 0) {
      stop_listening();
      listen(service.limits(), extra_bytes);
    }
    const std::lock_guard lock(mutex_);
    service_ = &service;
  }

  bool drain(bool abandon) override {
    const std::lock_guard lock(mutex_);
    for (const auto& [key, call] : calls_) call->drain(abandon);
    return !calls_.empty();
  }

  void close() override { shut_down(); }

 private:
  // gRPC lets a service belong to only one server, so each listen() makes its own.
  struct Dispatcher : grpc::CallbackGenericService {
    explicit Dispatcher(GrpcPort& owner) : port(owner) {}
    grpc::ServerGenericBidiReactor* CreateReactor(
        grpc::GenericCallbackServerContext* context) override {
      return port.start_call(*context);
    }
    GrpcPort& port;
  };

  void listen(const TransportLimits& limits, std::size_t extra_bytes) {
    const int timeout = as_int(std::chrono::milliseconds(limits.client_timeout).count());
    grpc::ServerBuilder builder;
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
#ifdef GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS  // Not in Debian 12's gRPC.
    builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS,
                               as_int(limits.max_connections));
#endif
    builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, timeout);
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, timeout);
    builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    builder.SetMaxReceiveMessageSize(as_int(limits.max_body_bytes + extra_bytes));
    // gRPC's own buffers, which hold messages that have not wholly arrived.
    const std::size_t uploads =
        extra_bytes > 0 ? std::max(limits.max_handover_bytes, 2 * extra_bytes) : 0;
    builder.SetResourceQuota(grpc::ResourceQuota().Resize(
        std::max(limits.max_total_body_bytes, TransportLimits().max_total_body_bytes) + uploads));
    int taken = 0;
    builder.AddListeningPort(fmt::format("{}:{}", host_, port_), grpc::InsecureServerCredentials(),
                             &taken);
    builder.RegisterCallbackGenericService(&dispatcher_.emplace(*this));
    server_ = builder.BuildAndStart();
    if (!server_ || taken == 0) {
      throw std::runtime_error(fmt::format(
          "cannot listen on {} port {} for gRPC; choose another with --grpc-port", host_, port_));
    }
    address_ = fmt::format("{}:{}", host_, taken);
  }

  void stop_listening() {
    // One second lets the last replies out. Calls that are left after it are cancelled.
    server_->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
    server_.reset();
  }

  grpc::ServerGenericBidiReactor* start_call(grpc::GenericCallbackServerContext& context) {
    const std::lock_guard lock(mutex_);
    if (!service_) return new EarlyCall();
    const auto call = std::make_shared<Call>(context, *service_, pools_, [this](Call& done) {
      const std::lock_guard erasing(mutex_);
      calls_.erase(&done);
    });
    calls_.emplace(call.get(), call);
    call->start(calls_.size() > service_->limits().max_connections);
    return call.get();
  }

  void shut_down() {
    if (!server_) return;
    {
      const std::lock_guard lock(mutex_);
      service_ = nullptr;
    }
    stop_listening();
    pools_.large_work.join();
    pools_.events.join();
  }

  const std::string host_;
  const std::uint16_t port_;
  CallPools pools_;
  std::mutex mutex_;
  Service* service_ = nullptr;
  std::unordered_map<Call*, std::shared_ptr<Call>> calls_;
  std::string address_;
  std::optional<Dispatcher> dispatcher_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

std::unique_ptr<SidePort> listen_for_grpc(const std::string& host, std::uint16_t port,
                                          const TransportLimits& limits) {
  return std::make_unique<GrpcPort>(host, port, limits);
}

}  // namespace tokendraw::server::triton
