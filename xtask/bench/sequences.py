"""The race's networks that are not convolutional, once in Gluon and once as a PyTorch user would write them.

Each takes (batch, length, width) floats and gives ten scores. The two forms do the same work, on other random weights.
"""

from typing import Any

ENCODERS = {"bert": (12, 12), "minilm": (6, 12), "narrow": (4, 4)}  # layers, heads
RECURRENT = {"lstm": (512, 2), "gru": (40, 2), "widelstm": (650, 1)}  # state, layers
WIDTH = {"bert": 768, "minilm": 384, "narrow": 256, "lstm": 256, "gru": 16, "widelstm": 200, "mlp": 64}
CLASSES = 10


def in_gluon(model: str) -> Any:
    from mxnet.gluon import HybridBlock, nn, rnn

    width = WIDTH[model]

    class Layer(HybridBlock):
        def __init__(self, heads: int) -> None:
            super().__init__()
            self.heads = heads
            self.q, self.k, self.v, self.out, self.down = (nn.Dense(width, flatten=False) for _ in range(5))
            self.up, self.gelu = nn.Dense(4 * width, flatten=False), nn.GELU()
            self.first, self.second = nn.LayerNorm(), nn.LayerNorm()

        def hybrid_forward(self, F: Any, x: Any) -> Any:
            def split(y: Any) -> Any:
                return y.reshape((0, 0, self.heads, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0))

            scores = F.batch_dot(F.contrib.div_sqrt_dim(split(self.q(x))), split(self.k(x)), transpose_b=True)
            mixed = F.batch_dot(F.softmax(scores), split(self.v(x))).reshape((-4, -1, self.heads, 0, 0))
            x = self.first(x + self.out(mixed.transpose((0, 2, 1, 3)).reshape((0, 0, -3))))
            return self.second(x + self.down(self.gelu(self.up(x))))

    net = nn.HybridSequential()
    if model in ENCODERS:
        layers, heads = ENCODERS[model]
        net.add(*(Layer(heads) for _ in range(layers)))
    elif model in RECURRENT:
        net.add((rnn.GRU if model == "gru" else rnn.LSTM)(*RECURRENT[model], layout="NTC"))
    else:
        net.add(nn.Dense(128, "relu", flatten=False), nn.Dense(128, "relu", flatten=False))
    net.add(nn.HybridLambda(lambda F, x: F.mean(x, axis=1)), nn.Dense(CLASSES))
    return net


def in_torch(model: str) -> Any:
    from torch import nn
    from torch.nn import functional

    width = WIDTH[model]

    class Layer(nn.Module):
        def __init__(self, heads: int) -> None:
            super().__init__()
            self.heads = heads
            self.q, self.k, self.v, self.out = (nn.Linear(width, width) for _ in range(4))
            self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
            self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)

        def forward(self, x: Any) -> Any:
            batch, length, _ = x.shape
            q, k, v = (f(x).view(batch, length, self.heads, -1).transpose(1, 2) for f in (self.q, self.k, self.v))
            mixed = functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).reshape(batch, length, width)
            x = self.first(x + self.out(mixed))
            return self.second(x + self.down(functional.gelu(self.up(x))))

    class Net(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            if model in ENCODERS:
                layers, heads = ENCODERS[model]
                self.body, out = nn.Sequential(*(Layer(heads) for _ in range(layers))), width
            elif model in RECURRENT:
                out, layers = RECURRENT[model]
                self.body = (nn.GRU if model == "gru" else nn.LSTM)(width, out, layers, batch_first=True)
            else:
                out = 128
                self.body = nn.Sequential(nn.Linear(width, out), nn.ReLU(), nn.Linear(out, out), nn.ReLU())
            self.head = nn.Linear(out, CLASSES)

        def forward(self, x: Any) -> Any:
            y = self.body(x)
            return self.head((y[0] if model in RECURRENT else y).mean(1))

    return Net()
