"""The gpt and llmapi model sets, and what NVIDIA's load tools read: steps and statistics."""

from contextlib import ExitStack

import numpy as np
import pytest
import triton_clients as triton
from serving import BOS, EOS, SAY, Server
from tritonclient.utils import InferenceServerException

LLM = "tensorrt_llm"
TWO_BEAMS = {"beam_width": 2, "output_log_probs": True}


@pytest.fixture(scope="module")
def gpt(launch_set):
    return launch_set("gpt")


@pytest.fixture(scope="module")
def llmapi(launch_set):
    return launch_set("llmapi")


@pytest.fixture(scope="module")
def launch_set(bin_dir, tmp_path_factory):
    with ExitStack() as servers:
        yield lambda name: servers.enter_context(
            Server(
                [bin_dir / "scripted_server", "grpc_port=0", f"triton_models={name}"],
                tmp_path_factory.mktemp(name) / "log",
            )
        )


def configs(server, model):
    """Over HTTP and over gRPC."""
    rpc = triton.grpc_channel(server).get_model_config(model, as_json=True)["config"]
    return server.get(f"/v2/models/{model}/config").json(), rpc


def unbatched(**values):
    kinds = {str: object, int: np.int32, float: np.float32, bool: bool}
    return {name: np.array([value], kinds[type(value)]) for name, value in values.items()}


@pytest.mark.parametrize("which", ["triton_server", "gpt"])
def test_running_an_ensembles_steps_gives_its_output(request, which):
    server = request.getfixturevalue(which)
    http, rpc = (config["ensemble_scheduling"]["step"] for config in configs(server, "ensemble"))
    assert [step | {"model_version": "1"} for step in http] == rpc
    prompts = np.array([["a<say>"], ["bcd<say>"]], object)
    given = {"text_input": prompts, "max_tokens": np.array([[9], [9]], np.int32)}
    tensors = dict(given)
    for step in http:
        inputs = {own: tensors[shared] for own, shared in step["input_map"].items()}
        outputs = triton.http_infer(server, step["model_name"], inputs)
        tensors |= {shared: outputs[own] for own, shared in step["output_map"].items()}
    whole = triton.http_infer(server, "ensemble", given)["text_output"]
    assert tensors["text_output"].tolist() == whole.tolist() == [b"aa", b"bcdbcd"]


def test_each_set_has_its_own_models(gpt, llmapi):
    def names(server):
        return [model["name"] for model in server.post("/v2/repository/index").json()]

    assert names(gpt) == ["ensemble", LLM, "preprocessing", "postprocessing"]
    assert names(llmapi) == [LLM] and llmapi.get("/v2/models/ensemble").status == 404
    assert not configs(gpt, "ensemble")[0]["model_transaction_policy"]["decoupled"]
    assert [config.get("max_batch_size", 0) for config in configs(llmapi, LLM)] == [0, 0]
    assert triton.declared(llmapi, LLM)["sampling_param_stop"]["shape"] == [-1]


def test_gpt_pads_with_the_end_id_and_gives_logprobs_by_token(gpt):
    ids = np.array([[BOS, 97, SAY, 0], [BOS, 97, 98, SAY]], np.int32)
    values = {"input_ids": ids, "input_lengths": np.array([[3], [4]], np.int32)}
    values |= {"request_output_len": 3, "end_id": EOS, "pad_id": EOS}
    assert triton.http_infer(gpt, LLM, values)["output_ids"][0, 0, -3:].tolist() == [97, EOS, EOS]
    outputs = triton.http_infer(gpt, LLM, {"input_ids": [97], "request_output_len": 3} | TWO_BEAMS)
    assert outputs["log_probs"].shape == (1, 3, 2)
    assert (outputs["log_probs"] == outputs["output_log_probs"].transpose(0, 2, 1)).all()


@pytest.mark.parametrize("send", triton.TRANSPORTS)
def test_llmapi_answers_on_every_transport(llmapi, send):
    values = unbatched(text_input="one two<say>", sampling_param_stop="w")
    assert send(llmapi, LLM, values) == {"text_output": ["one twoone t"]}
    asked = ("finish_reason", "stop_reason", "cumulative_logprob")
    values |= unbatched(**{f"return_{name}": True for name in asked})
    values |= unbatched(sampling_param_exclude_input_from_output=True)
    assert send(llmapi, LLM, values) == {
        "text_output": ["one t"],
        "finish_reason": ["stop"],
        "stop_reason": ["w"],
        "cumulative_logprob": [pytest.approx(0, abs=1e-4)],
    }
    with pytest.raises(triton.RefusedError, match=r"^sampling_param_top_p: "):
        send(llmapi, LLM, values | unbatched(sampling_param_top_p=2.0))


def test_llmapi_samples_as_the_other_protocols_do(llmapi):
    fields = {"temperature": 1.0, "seed": 5, "n": 2, "logit_bias": {"97": 1}}
    values = {f"sampling_param_{name}": value for name, value in fields.items()}
    values |= {"sampling_param_exclude_input_from_output": True, "text_input": "x"}
    outputs = triton.generate(llmapi, LLM, values | {"sampling_param_return_perf_metrics": True})
    expected = llmapi.complete("x", max_tokens=32, **fields)["choices"]
    assert outputs["text_output"] == [choice["text"] for choice in expected]
    assert outputs["kv_cache_reused_block"][0] + outputs["kv_cache_missed_block"][0] == 2
    assert outputs["arrival_time_ns"] <= outputs["last_token_time_ns"]


def test_llmapi_streams_all_the_text_so_far_until_it_is_stopped(llmapi):
    values = unbatched(text_input="<slow>", streaming=True, return_finish_reason=True)
    with triton.Stream(llmapi) as stream:
        stream.send(LLM, values | unbatched(sampling_param_max_tokens=8000), "a")
        first, second = (stream.next().outputs for _ in range(2))
        stream.send(LLM, unbatched(stop=True), "a")
        *_, last = (each.outputs for each in stream.until_final(2)["a"] if each.outputs)
    texts = [each["text_output"][0] for each in (first, second, last)]
    assert texts[2].startswith(texts[1]) and texts[1].startswith(texts[0]) and texts[0] != texts[1]
    assert (first["finish_reason"], last["finish_reason"]) == (["None"], ["cancelled"])


def test_statistics_count_calls_rows_and_failures(start_scripted):
    server = start_scripted(grpc_port=0)
    values = {"text_input": np.array([["a"], ["b"]], object), "max_tokens": 3}
    for send in triton.TRANSPORTS:
        send(server, "ensemble", values)
    triton.generate(server, "preprocessing", {"QUERY": "a", "REQUEST_OUTPUT_LEN": 1})
    with pytest.raises(triton.RefusedError):
        triton.generate(server, "ensemble", values | {"top_p": 2})

    with triton.http_client(server) as http:
        stats = {each["name"]: each for each in http.get_inference_statistics()["model_stats"]}
        assert http.get_inference_statistics(LLM, "1")["model_stats"] == [stats[LLM]]
        assert "statistics" in http.get_server_metadata()["extensions"]
    counts = {
        name: (each["inference_count"], each["execution_count"]) for name, each in stats.items()
    }
    assert counts["ensemble"] == counts[LLM] == (12, 6)
    assert (counts["preprocessing"], counts["postprocessing"]) == ((1, 1), (0, 0))
    times = stats["ensemble"]["inference_stats"]
    assert (times["success"]["count"], times["fail"]["count"]) == (6, 1)
    parts = ("compute_input", "queue", "compute_infer", "compute_output")
    assert sum(times[part]["ns"] for part in parts) == times["success"]["ns"] > 0

    rpc = triton.grpc_channel(server)
    assert [each.name for each in rpc.get_inference_statistics().model_stats] == list(stats)
    [same] = rpc.get_inference_statistics("ensemble").model_stats
    assert same.last_inference == stats["ensemble"]["last_inference"] > 0
    for name, expected in times.items():
        duration = getattr(same.inference_stats, name)
        assert {"count": duration.count, "ns": duration.ns} == expected
    with pytest.raises(InferenceServerException, match="unknown model"):
        rpc.get_inference_statistics("other")
