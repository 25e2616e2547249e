"""Ways to damage a model: by its bytes, by the fields of its messages, and by its inputs."""

import contextlib

import numpy as np
from google.protobuf.message import Message
from reliability.damaged_seeds import Case

INTEGERS = [
    0,
    0,
    1,
    1,
    -1,
    -1,
    2,
    -2,
    3,
    4,
    5,
    7,
    16,
    65,
    -100,
    1000,
    2**20,
    2**31 - 1,
    -(2**31),
    2**40,
    2**63 - 1,
    -(2**63),
]
FLOATS = [0.0, -1.0, 0.5, 2.0, 1e-30, 1e4, 1e10, 3e38, -3e38, np.inf, -np.inf, np.nan]
DTYPES = ["f4", "f8", "f2", "i4", "i8", "u1", "i1", "?"]
_DECORATION = {"doc_string", "producer_name", "ir_version", "output_info"}


def damaged(random, case):
    files = [x if isinstance(x, bytes) else type(x).FromString(x.SerializePartialToString()) for x in case.files]
    feeds = dict(case.feeds)
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        index, dice = max(random.randrange(len(files)), random.randrange(len(files))), random.random()
        if dice < 0.2 and feeds:
            name = random.choice(list(feeds))
            feeds[name] = _damaged_array(random, feeds[name])
        elif dice < 0.35 or isinstance(files[index], bytes):
            files[index] = _damaged_bytes(random, _encoded(random, files[index]))
        else:
            _damage_field(random, files[index])
    return Case(files, feeds)


def _encoded(random, file):
    if isinstance(file, bytes):
        return file
    as_text = file.DESCRIPTOR.name != "ModelProto" and random.random() < 0.3
    return str(file).encode() if as_text else file.SerializePartialToString()


def _damaged_bytes(random, data):
    start = random.randrange(len(data) + 1)
    length = random.choice([1, 1, 2, 8])
    head, part, tail = data[:start], data[start : start + length], data[start + length :]
    flipped = bytes(byte ^ 1 << random.randrange(8) for byte in part)
    middles = [flipped, flipped, flipped, random.randbytes(length), b"\xff" * length, bytes(length), b"", part * 2]
    return head if random.random() < 0.05 else head + random.choice(middles) + tail


def _damaged_array(random, x):
    if x.dtype.kind not in "biuf":
        return x.reshape(-1)
    shape = list(x.shape)
    match random.randrange(6):
        case 0:
            with np.errstate(all="ignore"):
                return x.astype(random.choice(DTYPES))
        case 1:
            shape.insert(random.randint(0, len(shape)), random.choice([1, 2]))
        case 2 if shape:
            shape.pop(random.randrange(len(shape)))
        case 3 if shape:
            shape[random.randrange(len(shape))] = random.choice([0, 0, 1, 2, 5])
        case _ if x.size:
            x = x.copy()
            with np.errstate(all="ignore"):
                extreme = np.array(random.choice(FLOATS if x.dtype.kind == "f" else INTEGERS)).astype(x.dtype)
            x.flat[random.randrange(x.size)] = extreme
    return np.resize(x, shape)


def _fields(message):
    """Each field that is set, at any depth."""
    for field, value in message.ListFields():
        if field.name not in _DECORATION:
            yield message, field
            if field.message_type:
                for inner in [value] if isinstance(value, Message) else value:
                    yield from _fields(inner)


def _damage_field(random, root):
    places = list(_fields(root))
    if not places:
        return
    # Numbers in arguments and weights are what reaches the kernels, so they get most of the damage.
    numeric = {"i", "ints", "f", "floats", "raw_data", "int64_data", "dims"}
    message, field = random.choices(places, [10 if field.name in numeric else 1 for _, field in places])[0]
    if random.random() < 0.1:
        field = random.choice(message.DESCRIPTOR.fields)
    value = getattr(message, field.name)
    is_list = hasattr(value, "extend")
    with contextlib.suppress(ValueError, TypeError):  # the field cannot hold that
        if random.random() < 0.08:
            message.ClearField(field.name)
        elif field.name == "raw_data":
            dtype = {1: "f4", 6: "i4", 7: "i8"}.get(message.data_type, "u1")
            array = _damaged_array(random, np.frombuffer(value, dtype).reshape(message.dims))
            message.raw_data, message.dims[:] = array.tobytes(), array.shape
        elif is_list and value and (field.message_type or random.random() < 0.3):
            index = random.randrange(len(value))
            value.pop(index) if random.random() < 0.5 else value.append(value[index])
        elif field.message_type:
            value.add() if is_list else value.Clear()
        elif not is_list:
            setattr(message, field.name, _scalar(random, field, places))
        elif value:
            value[random.randrange(len(value))] = _scalar(random, field, places)
        else:
            value.append(_scalar(random, field, places))


def _scalar(random, field, places):
    if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
        return random.choice(FLOATS)
    if field.type not in (field.TYPE_STRING, field.TYPE_BYTES):
        return random.choice(INTEGERS)
    # Another of the model's own names breaks a link or closes a cycle.
    texts = [getattr(message, other.name) for message, other in places if other.type == field.type]
    words = [word for text in texts for word in ([text] if isinstance(text, str | bytes) else text)]
    return random.choice([*words, "" if field.type == field.TYPE_STRING else b""])
