"""Mocks of the services in docs/models.md. Each has only what sets its service apart.

Each was written from the service's documentation or source, or from the errors that its users have reported.
"""

import json
from urllib.parse import parse_qs, urlsplit

from optikit.benchmarks.mock_server import MODEL, Error, MockServer
from optikit.testing.problems import in_form_of

TRIAL = "Is ice cold"
RULE = "Trust the note alone."
# It is longer than a first limit, and opens with the label that is wrong for half the rows.
THOUGHT = "good or bad , I wonder . " * 6
THOUGHT_TOKENS = 42


def replies(prompt):
    """The model always says good, until its prompt has the rule that it proposes when asked for one."""
    if TRIAL in prompt:
        return {"Yes": 0.9, "No": 0.1}
    if "instruction" in prompt:
        return {in_form_of(prompt, RULE): 1}
    good = RULE not in prompt or prompt.rfind("sun") > prompt.rfind("rain")
    return {"good": 0.8, "bad": 0.2} if good else {"good": 0.3, "bad": 0.7}


class Service(MockServer):
    def __init__(self, gives=("top-k",)):
        super().__init__(replies, gives)
        self.fault = lambda _, body: self.rejection(body)

    def rejection(self, body):
        return None

    def after_thinking(self, body, fault):
        """Return the answer that the limit leaves room for after the thinking."""
        limit = body.get("max_tokens", body.get("max_completion_tokens"))
        answer = super().completion(body | {"max_tokens": max(limit - THOUGHT_TOKENS, 0)}, fault)
        answer["usage"]["total_tokens"] += min(limit, THOUGHT_TOKENS)
        return answer

    def thinking_apart(self, body, fault, field):
        answer = self.after_thinking(body, fault)
        answer["usage"]["completion_tokens"] = (
            answer["usage"]["total_tokens"] - answer["usage"]["prompt_tokens"]
        )
        answer["choices"][0]["message"][field] = THOUGHT
        if body.get("logprobs"):
            first = {"token": "good", "top_logprobs": [{"token": "good", "logprob": 0.0}]}
            answer["choices"][0]["logprobs"] = {"content": [first]}
        return answer


class OpenAI(Service):
    """A model such as gpt-5.1, which reasons unless it is told not to."""

    def rejection(self, body):
        reasons = body.get("reasoning_effort") != "none"
        if "max_tokens" in body:
            return Error(
                400,
                "Unsupported parameter: 'max_tokens' is not supported with this model. "
                "Use 'max_completion_tokens' instead.",
            )
        if "prompt_logprobs" in body:
            return Error(400, "Unknown parameter: 'prompt_logprobs'.")
        if reasons and body.get("temperature", 1) != 1:
            return Error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        if reasons and body.get("logprobs"):
            return Error(400, "Unsupported parameter: 'logprobs' is not supported with this model.")
        if body.get("top_logprobs", 0) > 5:
            return Error(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.")
        return None

    def completion(self, body, fault):
        if body.get("reasoning_effort") == "none":
            return super().completion(body, fault)
        answer = self.after_thinking(body, fault)
        answer["usage"]["completion_tokens"] += THOUGHT_TOKENS
        answer["usage"]["completion_tokens_details"] = {"reasoning_tokens": THOUGHT_TOKENS}
        return answer


class OpenAIUnfinished(Service):
    """A reply that the limit cuts is an error."""

    def completion(self, body, fault):
        answer = self.after_thinking(body, fault)
        if answer["choices"][0]["finish_reason"] != "length":
            return answer
        return Error(
            400,
            "Could not finish the message because max_tokens or model output limit was reached. "
            "Please try again with higher max_tokens.",
        )


class Groq(Service):
    """A reasoning model. Under a schema it writes JSON, and a reply that the limit cuts is an error."""

    def completion(self, body, fault):
        answer = self.thinking_apart(body, fault, "reasoning")
        [choice] = answer["choices"]
        if "response_format" not in body:
            return answer
        if choice["finish_reason"] == "length":
            return self.invalid_json("max completion tokens reached before generating a valid document")
        choice["message"]["content"] = json.dumps({"label": choice["message"]["content"]})
        return answer

    def invalid_json(self, written):
        said = "Failed to generate JSON. Please adjust your prompt. See 'failed_generation' for more details."
        error = {"message": said, "code": "json_validate_failed", "failed_generation": written}
        return Error(400, body={"error": error})


class Anthropic(Service):
    """It ignores every field that it does not have."""

    def __init__(self):
        super().__init__(())


class Azure(Service):
    KEY = "an-azure-key-0123"

    def __init__(self):
        super().__init__()
        self.root = self.url.removesuffix("/v1")
        self.url = f"{self.root}/openai/deployments/{MODEL}?api-version=2024-10-21"

    def answer(self, path, body, headers):
        parts = urlsplit(path)
        if parts.path != f"/openai/deployments/{MODEL}/chat/completions" or not parse_qs(parts.query).get(
            "api-version"
        ):
            return Error(404, "Resource not found")
        if headers["api-key"] != self.KEY:
            return Error(401, "Access denied due to invalid subscription key or wrong API endpoint.")
        return super().answer(path, body, headers)

    def rejection(self, body):
        if "prompt_logprobs" in body:
            return Error(400, "Unrecognized request argument supplied: prompt_logprobs")
        if body.get("top_logprobs", 0) > 5:
            return Error(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.")
        if "hail" in str(body):
            return Error(400, "The response was filtered due to the prompt.", "content_filter")
        return None


class Gemini(Service):
    def rejection(self, body):
        unknown = sorted(body.keys() & {"seed", "logprobs", "top_logprobs", "prompt_logprobs"})
        said = "\n".join(
            f'Invalid JSON payload received. Unknown name "{x}": Cannot find field.' for x in unknown
        )
        error = {"code": 400, "message": said, "status": "INVALID_ARGUMENT"}
        return Error(400, body=[{"error": error}]) if unknown else None

    def completion(self, body, fault):
        if "hail" in str(body):
            return {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT", "index": 0}]}
        return self.after_thinking(body, fault)


class Ollama(Service):
    """A thinking model. Unknown fields are ignored."""

    def completion(self, body, fault):
        if body.get("reasoning_effort") == "none":
            return super().completion(body, fault)
        return self.thinking_apart(body, fault, "reasoning")


class OllamaShortContext(Service):
    """It drops the earliest turns until the rest fit, and then the earliest tokens. A token is a word."""

    context, fingerprint = 1000, "fp_ollama"

    def completion(self, body, fault):
        system = [turn for turn in body["messages"] if turn["role"] == "system"]
        turns = [turn for turn in body["messages"] if turn not in system]

        def count():
            return sum(len(turn["content"].split()) + 3 for turn in system + turns)

        while count() > self.context and len(turns) > 1:
            turns.pop(0)
        answer = super().completion(body | {"messages": system + turns}, fault)
        answer["usage"] = {"prompt_tokens": min(count(), self.context), "completion_tokens": 1}
        return answer | {"system_fingerprint": self.fingerprint}


class VLLM(Service):
    def __init__(self):
        super().__init__(("echo", "top-k", "numbers", "chosen"))


class VLLMThinking(VLLM):
    """It has no reasoning parser, so the thinking is a part of the reply."""

    opening = "<think>"

    def __init__(self):
        super().__init__()
        self.replies = lambda prompt: {
            f"{self.opening}{THOUGHT}</think>\n{x}": p for x, p in replies(prompt).items()
        }


class VLLMOpenedThinking(VLLMThinking):
    """The template opens the thinking in the prompt, as R1's does."""

    opening = ""


class VLLMGptOss(VLLM):
    def rejection(self, body):
        if body.get("reasoning_effort") == "none":
            return Error(400, "Harmony does not support reasoning_effort='none'")
        return None

    def completion(self, body, fault):
        if body.get("continue_final_message"):  # It is ignored, so another turn is opened after the label.
            body = body | {"messages": [*body["messages"], {"content": "<|end|><|start|>assistant"}]}
            return super().completion(body, fault)
        return self.thinking_apart(body, fault, "reasoning")


class SGLang(Service):
    """It ignores `prompt_logprobs`, and sends the field for thinking even when that is empty."""

    def completion(self, body, fault):
        answer = super().completion(body, fault)
        answer["choices"][0]["message"]["reasoning_content"] = None
        return answer


class OpenRouter(Service):
    """From the tenth request on, a provider that ignores `logprobs` is the first choice."""

    def completion(self, body, fault):
        careless = len(self.requests) >= 10 and not body.get("provider", {}).get("require_parameters")
        answer = super().completion(body, "no logprobs" if careless else fault)
        return answer | {"provider": "Careless" if careless else "Careful"}


class Mistral(Service):
    """A reasoning model."""

    def rejection(self, body):
        detail = [
            {
                "type": "extra_forbidden",
                "loc": ["body", x],
                "msg": "Extra inputs are not permitted",
                "input": body[x],
            }
            for x in sorted(body.keys() - {"model", "messages", "max_tokens", "temperature"})
        ]
        return Error(422, body={"object": "error", "message": {"detail": detail}}) if detail else None

    def completion(self, body, fault):
        answer = self.after_thinking(body, fault)
        message = answer["choices"][0]["message"]
        thinking = {"type": "thinking", "thinking": [{"type": "text", "text": THOUGHT}]}
        message["content"] = [
            thinking,
            *({"type": "text", "text": x} for x in message["content"].partition("o") if x),
        ]
        return answer
