"""Measures the simulator's difficulty: three fully supervised classifiers on held-out welds."""

import argparse

import cv2
import numpy as np
import torch
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from torch import nn

from meltwatch.camera.simulated.weld import DEFAULT_SIZE, generate_weld
from meltwatch.models.penetration.preprocessing import plan_preprocessing, preprocess_frame
from meltwatch.training.functional import standardize_images

PREPROCESSING = plan_preprocessing((0, 0, *DEFAULT_SIZE), 88)


def sample_frames(seed, welds, look):
    """Return every fifth beam-on frame, preprocessed, and whether it is penetrated."""
    images, labels = [], []
    for index in range(welds):
        weld = generate_weld(seed, index, look=look)
        for number in np.flatnonzero(weld.scene.schedule.beam_on)[::5]:
            images.append(preprocess_frame(weld.scene.render_frame(number), 8, PREPROCESSING))
            labels.append(weld.labels[number] == "penetrated")
    return np.array(images), np.array(labels)


def classify_by_brightness(train_images, labels, test_images):
    threshold = DecisionTreeClassifier(max_depth=1).fit(train_images.mean((1, 2))[:, None], labels)
    return threshold.predict(test_images.mean((1, 2))[:, None])


def classify_by_svm(train_images, labels, test_images):
    def extract_features(images):
        small = [cv2.resize(image, (48, 40), interpolation=cv2.INTER_AREA) for image in images]
        return standardize_images(torch.tensor(np.array(small))[:, None]).flatten(1).numpy()

    return (
        SVC(C=10).fit(extract_features(train_images), labels).predict(extract_features(test_images))
    )


def classify_by_cnn(train_images, labels, test_images, step_count=700):
    torch.manual_seed(0)
    layers = []
    for in_channels, out_channels, stride in (
        (1, 16, 2),
        (16, 32, 2),
        (32, 32, 1),
        (32, 64, 2),
        (64, 64, 2),
    ):
        layers += [
            nn.Conv2d(in_channels, out_channels, 3, stride, 1),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(),
        ]
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 2))
    network.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, total_steps=step_count)
    images, targets = (
        standardize_images(torch.tensor(train_images)[:, None]),
        torch.tensor(labels).long(),
    )
    for step in range(step_count):
        batch = torch.randint(len(images), (32,))
        flipped = images[batch].flip([[], [2], [3], [2, 3]][step % 4])
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(flipped), targets[batch]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        batches = standardize_images(torch.tensor(test_images)[:, None]).split(64)
        return torch.cat([network.eval()(batch) for batch in batches]).argmax(1).numpy()


CLASSIFIERS = {
    "by_brightness": classify_by_brightness,
    "by_svm": classify_by_svm,
    "by_cnn": classify_by_cnn,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--welds", type=int, default=80, help="number of training welds, and of test welds"
    )
    welds = parser.parse_args().welds
    for look in ("lit", "self-lit"):
        (train_images, labels), (test_images, test_labels) = (
            sample_frames(1, welds, look),
            sample_frames(2, welds, look),
        )
        for name, classify in CLASSIFIERS.items():
            accuracy = np.mean(classify(train_images, labels, test_images) == test_labels)
            print(f"{look:9} {name:14} {accuracy:.4f} of {len(test_labels)} simulated frames")


if __name__ == "__main__":
    main()
