"""Loading a classifier of images."""

from dataclasses import replace

from fourfold.data.images import Shape
from fourfold.models.load import adapt_to, load
from fourfold.models.registry import ModelRequest
from fourfold.models.vision.loaded import ImageModel, SizedImageModel


def load_image_classifier(model: object, trust_pickle: bool = False, device: str = "auto") -> ImageModel:
    request = ModelRequest("image", trust_pickle, device)
    loaded = load(model, request)
    # A trainer's model gets the audited model's image processor too.
    request = replace(request, preprocessor=loaded.preprocessor)
    classifier: ImageModel = adapt_to(loaded.model, request)

    def adapt(shape: Shape) -> SizedImageModel:
        sized = classifier.adapt(shape)
        return SizedImageModel(
            loaded.stamp(sized.adapter), sized.spec, lambda other: adapt_to(other, request).adapt(shape)
        )

    return replace(classifier, adapt=adapt)
