"""A client for `tallystick serve`. It needs only the standard library: copy it into your project."""

import http.client
import json
import urllib.parse
import uuid
import warnings


class Refused(Exception):
    """The server said no. `reason` is a decision such as "denied" or "pending", or an error's reason."""

    def __init__(self, reply):
        detail = reply.get("error", reply)
        super().__init__(detail["message"])
        reason = detail.get("reason") or detail["decision"]
        self.reason = "repeated" if reason == "allowed" else reason  # allowed before, under the same key
        self.reply = reply


class Gate:
    def __init__(self, token, url="http://127.0.0.1:7580"):
        self._url = urllib.parse.urlsplit(url)
        self._token = token.strip()

    def run(self, function, arguments, *, intent="", key=None, wait=50):
        """Call function(**arguments) if the gate allows it, and return its result and the verdict.

        Raises Refused if it may not run. It waits up to `wait` seconds for a person. Give a
        `key` that names the piece of work, and no retry with that key can run it again.
        The verdict is None if the function ran but its result could not be reported.
        """
        call = {"tool": function.__name__, "arguments": arguments, "intent": intent, "wait": wait}
        call = json.loads(json.dumps(call))  # what runs is what was sent, whoever changes the original
        answer = self._post("/v1/calls", call, {"Idempotency-Key": key or str(uuid.uuid4())}, wait)
        for name in ("__pic", "__pic_request_id"):  # these are for the gate, and were not signed
            call["arguments"].pop(name, None)
        try:
            result = function(**call["arguments"])
        except BaseException as error:
            self._report(answer, {"status": "failed" if isinstance(error, Exception) else "unknown"})
            raise
        return result, self._report(answer, {"status": "succeeded", "result": result})

    def _report(self, answer, report):
        # The call has run. An exception from here would invite the caller to run it again.
        try:
            return self._post(f"/v1/calls/{answer['authorization_id']}/result", report)
        except Exception as error:
            if "result" in report:  # it may be too large, or not JSON: the status is what matters
                return self._report(answer, {"status": report["status"]})
            warnings.warn(f"the result of call {answer['authorization_id']} was not recorded: {error}")
            return None

    def _post(self, path, body, headers=None, wait=0):
        # Unlike urllib.request, http.client follows no redirect and uses no proxy, so the token goes nowhere else.
        connect = http.client.HTTPSConnection if self._url.scheme == "https" else http.client.HTTPConnection
        connection = connect(self._url.netloc, timeout=wait + 60)
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json", **(headers or {})}
        try:
            connection.request("POST", self._url.path.rstrip("/") + path, json.dumps(body, default=repr), headers)
            response = connection.getresponse()
            reply = json.load(response)
        finally:
            connection.close()
        if response.status != 200:
            raise Refused(reply)
        return reply
