"""rocq-lsp-server, as an editor speaks to it."""

import json
import re
import subprocess

URI = "file:///layer.mlir"
GOOD = """func.func @f(%x: tensor<8x64xf32>) {
  %q = rocq.quantize %x : tensor<8x64xf32> -> !rocq.tensor<8x64, mxfp4>
  return
}"""


def converse(text, *requests):
    document = {"uri": URI, "languageId": "mlir", "version": 1, "text": text}
    messages = [
        {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
        *requests,
        {"id": 99, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = (json.dumps({"jsonrpc": "2.0", **message}) for message in messages)
    stream = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    output = subprocess.check_output(["rocq-lsp-server"], input=stream.encode())
    return [json.loads(body) for body in re.split(rb"Content-Length: \d+\r\n\r\n", output)[1:]]


def test_an_error_is_published_at_its_line():
    (error,) = converse(GOOD.replace("8x64, mxfp4", "8x32, mxfp4"))[1]["params"]["diagnostics"]
    assert error["range"]["start"]["line"] == 1
    assert "result has shape 8x32, but must have 8x64" in error["message"]


def test_hovering_shows_the_quantized_type():
    place = {"textDocument": {"uri": URI}, "position": {"line": 1, "character": 3}}
    replies = converse(GOOD, {"id": 1, "method": "textDocument/hover", "params": place})
    assert replies[1]["params"]["diagnostics"] == []
    assert "!rocq.tensor<8x64, mxfp4>" in replies[2]["result"]["contents"]["value"]
