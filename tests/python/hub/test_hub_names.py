"""Which GGUF file a name stands for. The repositories are laid out as well-known ones are."""

from pathlib import Path

import pytest
from hub_probe import HubProbe
from mock_hub import NAME, MockHub

URL = f"https://huggingface.co/{NAME}"
SPLIT = [f"BF16/M-7B-BF16-0000{part}-of-00002.gguf" for part in (1, 2)]
MANY = [
    *("README.md", "config.json", "imatrix.gguf", "mmproj-F16.gguf", "mtp-M-Q4_K_M.gguf", *SPLIT),
    *(f"M-7B-{kind}.gguf" for kind in ("IQ2_XS", "Q4_0", "Q4_0_4_4", "Q4_K_M", "Q8_0")),
    *("M-7B-UD-Q4_K_M.gguf", "M-7B-UD-Q4_K_XL.gguf", "old/M 7B.q5_k_s.gguf"),
]


def holding(names):
    return {name: name.encode() for name in names}


@pytest.fixture
def hub():
    with MockHub(holding(MANY)) as hub:
        yield hub


@pytest.fixture
def client(bin_dir, hub, tmp_path):
    return HubProbe(bin_dir / "hub_probe", hub, tmp_path)


def chosen(client, name, **env):
    return client.read("--gguf", name=name, **env).decode()


def downloaded(client):
    return sorted(blob.read_text() for blob in (client.folder / "blobs").iterdir())


@pytest.mark.parametrize(
    ("name", "file"),
    [
        (f"{NAME}:Q4_K_M", "M-7B-Q4_K_M.gguf"),
        (f"{NAME}:q4_0", "M-7B-Q4_0.gguf"),
        (f"{NAME}:ud-q4_k_m", "M-7B-UD-Q4_K_M.gguf"),
        (f"{NAME}:Q4_K_XL", "M-7B-UD-Q4_K_XL.gguf"),
        (f"{NAME}:Q5_K_S", "old/M 7B.q5_k_s.gguf"),
        (f"{NAME}:m-7b-q8_0.GGUF", "M-7B-Q8_0.gguf"),
        (f"{NAME}:mmproj-F16.gguf", "mmproj-F16.gguf"),
        (f"hf.co/{NAME}:iq2_xs", "M-7B-IQ2_XS.gguf"),
        (f"HuggingFace.co/{NAME}:Q8_0", "M-7B-Q8_0.gguf"),
        (f"hf://{NAME}@main/M-7B-Q8_0.gguf", "M-7B-Q8_0.gguf"),
        (f"{URL}/resolve/main/M-7B-Q8_0.gguf?download=true", "M-7B-Q8_0.gguf"),
        (f"{URL}/blob/main/old/M%207B.q5_k_s.gguf", "old/M 7B.q5_k_s.gguf"),
        (f"{URL}/tree/main/old/", "old/M 7B.q5_k_s.gguf"),
    ],
)
def test_a_name_brings_its_file_alone(client, name, file):
    assert (chosen(client, name), downloaded(client), client.notices) == (file, [file], [])


@pytest.mark.parametrize("selector", ["bf16", *SPLIT])
def test_every_part_comes_and_the_first_is_loaded(client, selector):
    assert (chosen(client, f"{NAME}:{selector}"), downloaded(client)) == (SPLIT[0], SPLIT)


def test_a_missing_part_is_found_before_any_download(client, hub):
    del hub.files[SPLIT[1]]
    assert "has 1 of its 2 parts" in client.error("--gguf", name=f"{NAME}:BF16")
    assert not (client.folder / "blobs").exists()


@pytest.mark.parametrize("name", [NAME, f"{NAME}:latest", f"hf.co/{NAME}", f"{URL}/", f"{URL}#use"])
def test_a_choice_is_announced(client, name):
    assert chosen(client, name) == "M-7B-Q4_K_M.gguf"
    [notice] = client.notices
    assert notice.startswith(f"{NAME}: using M-7B-Q4_K_M.gguf; to choose, add :BF16, :IQ2_XS, ")


@pytest.mark.parametrize(
    "best_first",
    [
        ["m.Q4_K_M", "m.Q8_0", "m.IQ4_XS", "m.Q6_K", "m.f16", "m.F32", "m.Q3_K_L", "m.TQ1_0", "m"],
        ["gpt-oss-mxfp4", "gpt-oss-bf16"],
        ["m_q4_0", "m-Q5_0-imatrix", "m_fp16"],
    ],
)
def test_the_order_of_choice(client, hub, tmp_path, best_first):
    for start, best in enumerate(best_first):
        names = [*best_first[start:], "mmproj-Q4_K_M", "m.imatrix"]
        hub.files = holding(f"{name}.gguf" for name in names)
        assert chosen(client, NAME, HF_HOME=str(tmp_path / str(start))) == f"{best}.gguf"


@pytest.mark.parametrize("wrong", ["Q4_K", "F16", "Q9", "M-7B.gguf"])
def test_a_wrong_tag_lists_names_that_work(client, wrong):
    first, *names = client.error("--gguf", name=f"{NAME}:{wrong}").splitlines()
    assert first == f"{NAME}: no GGUF model matches {wrong}; name one of:"
    assert f"  {NAME}:UD-Q4_K_XL" in names
    assert len({chosen(client, name.strip()) for name in names}) == len(names) == 9


def test_models_that_share_a_type_are_listed_by_path(client, hub):
    hub.files = holding(["m-13b-Q4_0.gguf", "m-7b-Q4_0.gguf"])
    assert f"\n  {NAME}:m-13b-Q4_0.gguf\n" in client.error("--gguf", name=f"{NAME}:Q8_0")
    assert chosen(client, f"{NAME}:13B") == "m-13b-Q4_0.gguf"
    assert chosen(client, f"{NAME}:Q4_0") == "m-7b-Q4_0.gguf" and client.notices


def test_what_is_cached_serves_without_the_hub(client, hub):
    chosen(client, f"{NAME}:Q8_0")
    hub.requests.clear()
    assert chosen(client, f"hf.co/{NAME}:q8_0") == "M-7B-Q8_0.gguf"
    assert chosen(client, NAME, HF_HUB_OFFLINE="1") == "M-7B-Q8_0.gguf"
    assert "HF_HUB_OFFLINE" in client.error("--gguf", name=f"{NAME}:Q4_0", HF_HUB_OFFLINE="1")
    assert hub.requests == []


def test_a_tag_that_was_added_since_is_found(client, hub):
    chosen(client, NAME)
    hub.commit, hub.files = "b" * 40, holding([*MANY, "M-7B-Q6_K.gguf"])
    assert chosen(client, f"{NAME}:Q6_K") == "M-7B-Q6_K.gguf"
    assert chosen(client, NAME, HF_HUB_OFFLINE="1") == "M-7B-Q4_K_M.gguf"


@pytest.mark.parametrize("path", ["tree/refs%2Fpr%2F7", "blob/refs/pr/7/new.gguf"])
def test_a_link_keeps_its_revision(client, hub, path):
    hub.revisions["refs/pr/7"] = ("c" * 40, holding(["new.gguf"]))
    [file] = client.run("--gguf", name=f"{URL}/{path}")
    assert Path(file).parts[-2:] == ("c" * 40, "new.gguf")


def test_a_link_to_another_site_is_refused_without_a_request(client, hub):
    assert "must be at huggingface.co" in client.error(name=f"{hub.url}/{NAME}/m.gguf")
    assert hub.requests == []
