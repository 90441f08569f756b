from string import Formatter

import pytest

from meltwatch.core.faults import MESSAGE_TEMPLATES, FaultCode, create_fault


@pytest.mark.parametrize("code", FaultCode)
def test_every_code_has_a_message_that_formats(code):
    fields = {field for _, field, _, _ in Formatter().parse(MESSAGE_TEMPLATES[code]) if field}
    message = create_fault(code, **dict.fromkeys(fields, 1)).message
    assert message
    assert "{" not in message
