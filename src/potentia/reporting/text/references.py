"""The bibliography of the methods section."""

#: A reference is listed if its key occurs in the section's text.
REFERENCES = {
    "Apley": "Apley, D. W., and Zhu, J. (2020). Visualizing the effects of predictor variables in black box supervised "
    "learning models. Journal of the Royal Statistical Society B, 82(4), 1059–1086. doi:10.1111/rssb.12377",
    "Barnard": "Barnard, J., and Rubin, D. B. (1999). Small-sample degrees of freedom with multiple imputation. "
    "Biometrika, 86(4), 948–955. doi:10.1093/biomet/86.4.948",
    "McCaffrey": "Bell, R. M., and McCaffrey, D. F. (2002). Bias reduction in standard errors for linear regression "
    "with multi-stage samples. Survey Methodology, 28(2), 169–181.",
    "Belloni": "Belloni, A., Chernozhukov, V., and Hansen, C. (2014). Inference on treatment effects after selection "
    "among high-dimensional controls. Review of Economic Studies, 81(2), 608–650. doi:10.1093/restud/rdt044",
    "Benjamini": "Benjamini, Y., and Hochberg, Y. (1995). Controlling the false discovery rate: a practical and "
    "powerful approach to multiple testing. Journal of the Royal Statistical Society B, 57(1), 289–300. "
    "doi:10.1111/j.2517-6161.1995.tb02031.x",
    "Borusyak": "Borusyak, K., Jaravel, X., and Spiess, J. (2024). Revisiting event-study designs: robust and "
    "efficient estimation. Review of Economic Studies, 91(6), 3253–3285. doi:10.1093/restud/rdae007",
    "Demirer": "Chernozhukov, V., Demirer, M., Duflo, E., and Fernández-Val, I. (2025). Generic machine learning "
    "inference on heterogeneous treatment effects in randomized experiments, with an application to immunization in "
    "India. Econometrica, 93(4), 1121–1164.",
    "Newey": "Chernozhukov, V., Newey, W. K., and Singh, R. (2022). Automatic debiased machine learning of "
    "causal and structural effects. Econometrica, 90(3), 967–1027. doi:10.3982/ECTA18515",
    "Cinelli": "Cinelli, C., and Hazlett, C. (2020). Making sense of sensitivity: extending omitted variable bias. "
    "Journal of the Royal Statistical Society B, 82(1), 39–67. doi:10.1111/rssb.12348",
    "Efron, 1977": "Efron, B. (1977). The efficiency of Cox's likelihood function for censored data. Journal of the "
    "American Statistical Association, 72(359), 557–565. doi:10.1080/01621459.1977.10480613",
    "Kamimura, 2016": "Kamimura, R. (2016). Collective interpretation and potential joint information maximization. "
    "9th International Conference on Intelligent Information Processing, 12–21. doi:10.1007/978-3-319-48390-0_2",
    "Kamimura, n.d.": "Kamimura, R. (n.d.). Neutralized synchronic and diachronic potentiality for interpreting "
    "multi-layered neural networks. Presentation slides, Tokai University.",
    "Papke": "Papke, L. E., and Wooldridge, J. M. (1996). Econometric methods for fractional response variables with "
    "an application to 401(k) plan participation rates. Journal of Applied Econometrics, 11(6), 619–632.",
    "Rotnitzky": "Robins, J. M., and Rotnitzky, A. (1992). Recovery of information and adjustment for dependent "
    "censoring using surrogate markers. In Jewell, N. P., Dietz, K., and Farewell, V. T. (eds.), AIDS Epidemiology: "
    "Methodological Issues, 297–331.",
    "Rubin, 1987": "Rubin, D. B. (1987). Multiple Imputation for Nonresponse in Surveys. Wiley. "
    "doi:10.1002/9780470316696",
    "VanderWeele": "VanderWeele, T. J., and Ding, P. (2017). Sensitivity analysis in observational research: "
    "introducing the E-value. Annals of Internal Medicine, 167(4), 268–274. doi:10.7326/M16-2607",
    "Vansteelandt": "Vansteelandt, S., and Dukes, O. (2022). Assumption-lean inference for generalised linear model "
    "parameters. Journal of the Royal Statistical Society B, 84(3), 657–685. doi:10.1111/rssb.12504",
}
