"""Recordings, from their bytes to a transcript or a refusal."""

import io
import wave

import pytest

from agent_runtime.attachments import intake, voice
from agent_runtime.cli.checks.voice import check, silence
from agent_runtime.core.config import Config
from agent_runtime.core.errors import Invalid
from agent_runtime.core.secrets import Secrets
from agent_runtime.core.storage import Storage
from tests.support.runtime import free_port
from tests.support.transcription import ENV, KEY, transcribing

PERSON = "900101-" + "1234567"


@pytest.fixture
def service():
    with transcribing() as server:
        yield server


@pytest.fixture
def receive(tmp_path):
    storage = Storage(tmp_path)
    storage.create()

    def call(config, data, name="voice-message.ogg"):
        secrets = Secrets(config.own_secrets, [r"\d{6}-[1-4]\d{6}"])
        return intake.receive(config, storage, secrets, name, data)

    call.storage = storage
    return call


def configured(service, env=ENV, **changes):
    settings = {"transcription": service.settings(**changes)}
    return Config.model_validate(settings).with_environment(env)


async def refusal(receiving):
    with pytest.raises(Invalid) as caught:
        await receiving
    return caught.value


def wav(seconds):
    with wave.open(out := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(bytes(16000 * seconds))
    return out.getvalue()


async def test_only_the_masked_transcript_is_kept(service, receive):
    service.answer = f" 주민번호 {PERSON}\n 조회가 실패해요\n"
    kept = await receive(configured(service, language="ko", prompt="심덩"), silence(2))

    assert (kept.kind, kept.transcript) == ("voice", "주민번호 [masked] 조회가 실패해요")
    assert [blob.read_text() for blob in receive.storage.blobs.iterdir()] == [kept.transcript]
    assert [warning.code for warning in kept.warnings] == ["masked"]
    assert service.got == [
        {
            "model": b"whisper",
            "response_format": b"json",
            "language": b"ko",
            "prompt": "심덩".encode(),
            "file": silence(2),
        }
    ]


async def test_the_bytes_tell_the_format_and_the_language_is_left_open(service, receive):
    service.answer = "Round the fee."

    assert (await receive(configured(service), wav(1), "memo")).transcript == "Round the fee."
    assert "language" not in service.got[0]


@pytest.mark.parametrize("text", ["ID3 tags are wrong", "OggS is a format", "fLaC", "\ufeff표"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le"])
def test_text_is_not_taken_for_audio(text, encoding):
    assert voice.format_of(text.encode(encoding)) is None


async def test_without_a_service_it_says_what_to_do(receive):
    error = await refusal(receive(Config(), silence(1)))

    assert error.code == "voice_not_set_up"
    assert "[transcription]" in error.message.en
    assert "글로 적어" in error.message.ko


@pytest.mark.parametrize(
    ("data", "code", "said"),
    [
        (silence(6), "voice_too_long", "lasts 6 seconds, and the limit is 5"),
        (wav(6), "voice_too_long", "lasts 6 seconds"),
        (b"RIFF\0\0\0\0WAVE", "unreadable_file", "damaged"),
    ],
    ids=["ogg", "wav", "damaged"],
)
async def test_a_long_or_damaged_recording_is_not_sent(service, receive, data, code, said):
    error = await refusal(receive(configured(service, max_seconds=5), data))

    assert (error.code, service.got) == (code, [])
    assert said in str(error)


@pytest.mark.parametrize("heard", ["", " \n", " [BLANK_AUDIO]\n", "(바람 소리) ..."])
async def test_silence_is_no_request(service, receive, heard):
    service.answer = heard

    assert (await refusal(receive(configured(service), silence(1)))).code == "voice_silent"


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((429, {"error": {"message": "Quota used up."}}), "(HTTP 429: Quota used up)"),
        ((500, f"no model for {KEY}"), "no model for [masked]"),
        ((503, ""), "HTTP 503: Service Unavailable"),
        ((200, {"error": "failed to read audio"}), "failed to read audio"),
        ((200, "<html>"), "has no transcript"),
    ],
)
async def test_a_failure_of_the_service_is_named(service, receive, answer, said):
    service.answer = answer
    error = await refusal(receive(configured(service), silence(1)))

    assert error.code == "transcription_failed"
    assert said in str(error)
    assert "Type the request" in str(error)


async def test_a_service_that_hangs_or_is_down_or_lacks_its_key_is_named(service, receive):
    service.answer = None
    down = f"http://127.0.0.1:{free_port()}/v1"
    causes = {
        "within 0.05 seconds": configured(service, timeout_seconds=0.05),
        "cannot be reached": configured(service, base_url=down),
        "SPEECH_KEY, is not set": configured(service, env={}),
        "refused its key (HTTP 401).": configured(service, env={"SPEECH_KEY": "stale"}),
    }
    for said, config in causes.items():
        assert said in str(await refusal(receive(config, silence(1))))


async def test_doctor_tries_the_service_with_ogg_opus(service):
    (working,) = await check(configured(service))
    service.answer = 400, {"error": {"message": "Only WAV is read."}}
    (broken,) = await check(configured(service))

    assert (working.status, broken.status) == ("ok", "failed")
    assert "Only WAV is read" in broken.message
    assert voice.format_of(service.got[0]["file"]) == voice.OGG
