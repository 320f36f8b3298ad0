# What was measured in one frame.

# The frame's own header, as on its mask and overlay.
std_msgs/Header header

# False where nothing could be measured, such as a frame with no leaf. Then severity_pct is NaN,
# lesion_count is -1, grade is empty, and reason says why. That is not a healthy plant.
bool has_severity

# Lesion area, as a percentage of what basis names.
float32 severity_pct
string basis
string grade
int32 lesion_count
string reason

# Any of blurred, underexposed, overexposed and unfamiliar. Keep marked frames out of averages.
string[] quality

# The model's name and a digest of its weights.
string model

# The share of the frame that is leaf, healthy or not. Weigh frames by it in a mean. NaN from a
# model that measures against the whole frame.
float32 leaf_pct

# Each lesion class, and its part of severity_pct.
string[] classes
float32[] severity_by_class

# Areas as the camera sees them. NaN without its CameraInfo and a depth image or stated distance.
float32 leaf_cm2
float32 lesion_cm2

# The camera's name, where the node has several.
string camera
